//! Screens compared with the files in `snapshots/`. `UPDATE_SNAPSHOTS=1` writes those files anew.

use std::{env, fs, path::Path};

#[track_caller]
pub(super) fn assert_snapshot(name: &str, screens: &[Vec<String>]) {
    let plain = |line: &String| console::strip_ansi_codes(line).trim_end().to_owned() + "\n";
    let screens: Vec<String> = screens.iter().map(|lines| lines.iter().map(plain).collect()).collect();
    let drawn = screens.join("════════\n");
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("cli/src/navigator/snapshots/{name}.txt"));
    if env::var_os("UPDATE_SNAPSHOTS").is_some() {
        fs::write(&path, &drawn).expect("the snapshots are writable");
    }
    let kept = fs::read_to_string(&path).unwrap_or_default();
    assert!(drawn == kept, "{} differs from what is drawn:\n{drawn}", path.display());
}
