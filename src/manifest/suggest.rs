//! Hints for misspelt keys and names.

/// The least [`similarity`] at which a name is offered as the one that was meant.
const CLOSE_ENOUGH: f64 = 0.5;
/// What a name gains in similarity by holding the other, as `cuda-archs` holds `archs`.
const SUBSTRING_BONUS: f64 = 0.3;

/// A hint that names the nearest of `known` if any is near `written`, and else lists them all.
/// `plural` says what they are, such as "keys".
pub fn suggestion(written: &str, known: &[impl AsRef<str>], plural: &str) -> String {
    let written = simplified(written);
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();

    // `max_by` takes the last of equals, so going backwards prefers the first.
    let nearest = known
        .iter()
        .rev()
        .map(|name| (similarity(&written, &simplified(name)), name))
        .max_by(|(a, _), (b, _)| a.total_cmp(b));
    match nearest {
        Some((score, name)) if score >= CLOSE_ENOUGH => format!("did you mean `{name}`?"),
        _ => format!("the {plural} are: {}", known.join(", ")),
    }
}

/// `name` in lower case and without separators, cut short so that comparing it stays cheap.
fn simplified(name: &str) -> String {
    let letters = name.chars().take(100).filter(|c| !matches!(c, '-' | '_'));
    letters.collect::<String>().to_lowercase()
}

fn similarity(a: &str, b: &str) -> f64 {
    let is_substring = a.len().min(b.len()) >= 3 && (a.contains(b) || b.contains(a));
    let bonus = if is_substring { SUBSTRING_BONUS } else { 0.0 };
    strsim::normalized_damerau_levenshtein(a, b) + bonus
}
