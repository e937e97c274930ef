//! Labelled fields that hold what was last sent in them.

use flotilla_base::Error;
use maud::{Markup, Render, html};

use super::sentence;
use crate::params::Params;

/// A field that has yet to be given its kind.
pub struct Field<'a> {
    name: &'a str,
    label: &'a str,
    value: &'a str,
    hint: &'a str,
    placeholder: &'a str,
    is_required: bool,
}

impl Params {
    pub fn field<'a>(&'a self, name: &'a str, label: &'a str) -> Field<'a> {
        Field { name, label, value: self.raw(name), hint: "", placeholder: "", is_required: false }
    }
}

impl<'a> Field<'a> {
    pub fn hint(self, hint: &'a str) -> Self {
        Self { hint, ..self }
    }

    pub fn placeholder(self, placeholder: &'a str) -> Self {
        Self { placeholder, ..self }
    }

    pub fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub fn input(self) -> Markup {
        self.around(html! {
            input name=(self.name) value=(self.value) placeholder=(self.placeholder) required[self.is_required]
                autocomplete="off" spellcheck="false";
        })
    }

    pub fn area(self, rows: u32) -> Markup {
        // A browser drops the line break that comes first, which must not be the value's own.
        self.around(html! {
            textarea name=(self.name) rows=(rows) placeholder=(self.placeholder) spellcheck="false" { "\n" (self.value) }
        })
    }

    /// Each choice is a value and its text.
    pub fn select<V: AsRef<str>>(self, choices: impl IntoIterator<Item = (V, impl Render)>) -> Markup {
        self.around(html! {
            select name=(self.name) {
                @for (value, text) in choices {
                    option value=(value.as_ref()) selected[value.as_ref() == self.value] { (text) }
                }
            }
        })
    }

    fn around(&self, control: Markup) -> Markup {
        html! { label.field { span { (self.label) } (control) @if !self.hint.is_empty() { small { (self.hint) } } } }
    }
}

/// The field that `/` goes to. Results follow as one types.
pub fn search(params: &Params, label: &str) -> Markup {
    html! {
        form.search role="search" {
            input #search type="search" name="q" value=(params.raw("q")) placeholder=(label) aria-label=(label)
                autocomplete="off" spellcheck="false";
            kbd.scripted aria-hidden="true" { "/" }
        }
    }
}

/// Whether the texts have, between them, every word of the search.
pub fn is_sought(params: &Params, texts: &[&str]) -> bool {
    let has = |word: &str| texts.iter().any(|text| text.to_lowercase().contains(word));
    params.text("q").to_lowercase().split_whitespace().all(has)
}

pub fn refusal(error: Option<&Error>) -> Markup {
    html! { @if let Some(error) = error { p.banner.bad role="alert" { (sentence(&error.message)) } } }
}
