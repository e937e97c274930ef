//! Keeps the reference in `docs/topics.md` equal to [`TABLE`].

use std::{env, fs};

use super::{Setting, TABLE};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/topics.md");
const HEADING: &str = "## Reference\n";

fn row(setting: &Setting) -> Option<String> {
    let default = setting.default.map_or("a majority".to_owned(), |default| format!("`{default}`"));
    Some(format!("| `{}` | {default} | {} | {} |\n", setting.name, setting.kind.expected(), setting.help?))
}

fn reference() -> String {
    let honoured: String = TABLE.iter().filter_map(row).collect();
    let echoed: String = TABLE.iter().filter(|it| it.help.is_none()).map(|it| format!("- `{}`\n", it.name)).collect();
    format!(
        "{HEADING}\n| Setting | Default | Values | Meaning |\n|---|---|---|---|\n{honoured}\n\
         These tune only Kafka's own files. They are accepted and shown, and have no effect:\n\n{echoed}"
    )
}

#[test]
fn the_reference_page_matches_the_table() {
    let page = fs::read_to_string(PAGE).unwrap();
    let expected = format!("{}{}", page.split_once(HEADING).unwrap().0, reference());
    if env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(PAGE, expected).unwrap();
    }
    assert!(page == expected, "docs/topics.md is out of date: run this test again with UPDATE_DOCS=1");
}
