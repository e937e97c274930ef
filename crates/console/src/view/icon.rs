//! Line drawings, each one path on a square of 20.

use maud::{Markup, Render, html};

#[derive(Clone, Copy)]
pub struct Icon(&'static str);

pub const CLUSTER: Icon = Icon("M3 3.5h14v5H3zM3 11.5h14v5H3zM6 6h.01M6 14h.01");
pub const TOPICS: Icon = Icon("M10 3l7.5 3.5L10 10 2.5 6.5zM2.5 10l7.5 3.5 7.5-3.5M2.5 13.5L10 17l7.5-3.5");
pub const RECORDS: Icon = Icon("M7 5h10M7 10h10M7 15h10M3.5 5h.01M3.5 10h.01M3.5 15h.01");
pub const GROUPS: Icon = Icon(
    "M7.5 9a2.75 2.75 0 100-5.5 2.75 2.75 0 000 5.5zM2.5 16.5c0-6 10-6 10 0M13 3.7a2.75 2.75 0 010 5.1M15 12.3c1.5.7 2.5 2 2.5 4.2",
);
pub const TRANSACTIONS: Icon = Icon("M6 3.5H3v13h3M14 3.5h3v13h-3M7 10.2l2.2 2.3L13 7.5");
pub const STORAGE: Icon = Icon("M4 5c0-3 12-3 12 0s-12 3-12 0v10c0 3 12 3 12 0V5M4 10c0 3 12 3 12 0");
pub const PROCESSORS: Icon = Icon("M2.5 8h4v4h-4zM13.5 3h4v4h-4zM13.5 13h4v4h-4zM6.5 10H10M13.5 5H10v10h3.5");
pub const CATALOG: Icon =
    Icon("M10 5.5C8 3.8 5.5 3.5 3 4v11c2.5-.5 5-.2 7 1.5 2-1.7 4.5-2 7-1.5V4c-2.5-.5-5-.2-7 1.5v11");
pub const THEME: Icon = Icon("M16.5 11.5A6.75 6.75 0 118.5 3.5a5.5 5.5 0 008 8z");

impl Render for Icon {
    fn render(&self) -> Markup {
        html! { svg.icon viewBox="0 0 20 20" aria-hidden="true" { path d=(self.0) {} } }
    }
}
