//! Reading wheels that another tool wrote, whether sound or damaged.

use std::io::Write;

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::package::Wheel;
use crate::spec::record::{RecordRow, render_record};
use crate::sys::digest::Digest;

/// The path and text of each file.
type Files = Vec<(&'static str, &'static str)>;

/// A wheel as another tool writes it: directory entries, data descriptors and a name that is not
/// normalised. `edit` runs after RECORD is made.
fn foreign_wheel(edit: impl FnOnce(&mut Files)) -> Vec<u8> {
    let mut files = vec![
        ("demo/a.py", "print('a')"),
        ("demo/b.py", "print('b')"),
        ("Demo-1.0.dist-info/METADATA", "Name: Demo\nVersion: 1.0\n"),
        (
            "Demo-1.0.dist-info/WHEEL",
            "Wheel-Version: 1.0\nTag: py2-none-any\n",
        ),
    ];
    let rows = files
        .iter()
        .map(|(path, text)| RecordRow::new(path, Digest::of(text), text.len() as u64));
    let record = String::from_utf8(render_record(rows).unwrap()).unwrap();
    edit(&mut files);
    let mut writer = ZipWriter::new_stream(Vec::new());
    writer
        .add_directory("demo", SimpleFileOptions::default())
        .unwrap();
    for (path, text) in files
        .into_iter()
        .chain([("Demo-1.0.dist-info/RECORD", record.as_str())])
    {
        writer
            .start_file(path, SimpleFileOptions::default())
            .unwrap();
        writer.write_all(text.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn read(bytes: &[u8]) -> Result<Wheel, String> {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("Demo-1.0-py3-none-any.whl");
    std::fs::write(&path, bytes).unwrap();
    Wheel::read(&path, 1).map_err(|error| error.to_string())
}

#[test]
fn another_tools_wheel_is_read_into_normal_form() {
    let wheel = read(&foreign_wheel(|_| {})).unwrap();
    let paths: Vec<_> = wheel
        .members
        .iter()
        .map(|member| member.path.as_str())
        .collect();
    assert_eq!(
        paths,
        [
            "demo-1.0.dist-info/METADATA",
            "demo-1.0.dist-info/WHEEL",
            "demo/a.py",
            "demo/b.py"
        ]
    );
    assert_eq!(
        wheel.headers("WHEEL").unwrap().get_all("Tag"),
        ["py3-none-any"]
    );
    let module = wheel.members.get("demo/a.py").unwrap();
    assert_eq!(&module.content.magic().unwrap(), b"print('a");
}

#[test]
fn an_inconsistent_wheel_is_refused_with_its_fault() {
    let whole = foreign_wheel(|_| {});
    let mut duplicated = whole.clone();
    for start in memchr::memmem::find_iter(&whole, "demo/b.py") {
        duplicated[start + "demo/".len()] = b'a';
    }
    for (bytes, fault) in [
        (whole[..whole.len() - 30].to_vec(), "truncated"),
        (duplicated, "holds demo/a.py twice"),
        (
            foreign_wheel(|files| files[0].1 = "print('x')"),
            "demo/a.py does not match",
        ),
        (
            foreign_wheel(|files| files.push(("demo/c.py", ""))),
            "RECORD does not list demo/c.py",
        ),
        (
            foreign_wheel(|files| _ = files.remove(1)),
            "RECORD lists demo/b.py",
        ),
        (
            foreign_wheel(|files| files.push(("../c.py", ""))),
            "escapes",
        ),
        (
            foreign_wheel(|files| files.push(("other-1.dist-info/METADATA", ""))),
            "2 .dist-info",
        ),
        (
            foreign_wheel(|files| files[2].1 = "Name: Demo\nVersion: 2\n"),
            "METADATA says Demo 2",
        ),
        (foreign_wheel(|files| _ = files.pop()), "WHEEL is missing"),
    ] {
        let message = read(&bytes).unwrap_err();
        assert!(message.contains(fault), "{message}");
    }
}

#[test]
fn damage_to_any_byte_is_refused_or_harmless() {
    let whole = foreign_wheel(|_| {});
    let contents = |wheel: Wheel| -> Vec<_> {
        wheel
            .members
            .iter()
            .map(|member| (member.path.clone(), member.read_text().unwrap()))
            .collect()
    };
    let expected = contents(read(&whole).unwrap());
    for index in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[index] ^= 0x90;
        if let Ok(wheel) = read(&damaged) {
            assert_eq!(contents(wheel), expected, "byte {index}");
        }
    }
}
