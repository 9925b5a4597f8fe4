//! Timings in the Trace Event format, which Perfetto opens.

use serde_json::{Value, json};

/// A stretch of work, in seconds from the start of the command.
pub struct Span {
    pub name: String,
    pub category: String,
    pub start: f64,
    pub seconds: f64,
    pub details: Value,
}

/// Stages share the first row. Each step takes the first row that is free when it starts.
pub fn chrome_trace(stages: &[Span], mut steps: Vec<Span>) -> Value {
    let event = |span: &Span, row: usize| {
        let (start, length) = ((span.start * 1e6) as u64, (span.seconds * 1e6) as u64);
        json!({"ph": "X", "pid": 1, "tid": row, "name": span.name, "cat": span.category, "ts": start, "dur": length,
            "args": span.details})
    };
    let row_name = |row: usize| {
        let name = if row == 1 {
            "stages".to_owned()
        } else {
            format!("job {}", row - 1)
        };
        json!({"ph": "M", "pid": 1, "tid": row, "name": "thread_name", "args": {"name": name}})
    };
    let mut events: Vec<_> = stages.iter().map(|span| event(span, 1)).collect();
    let mut row_ends: Vec<f64> = Vec::new();
    steps.sort_by(|a, b| a.start.total_cmp(&b.start));
    for span in &steps {
        let row = row_ends
            .iter()
            .position(|end| *end <= span.start)
            .unwrap_or(row_ends.len());
        row_ends.resize(row_ends.len().max(row + 1), 0.0);
        row_ends[row] = span.start + span.seconds;
        events.push(event(span, row + 2));
    }
    events.extend((1..row_ends.len() + 2).map(row_name));
    json!({"traceEvents": events, "displayTimeUnit": "ms"})
}
