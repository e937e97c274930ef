//! Lone surrogates, such as the `\ud83d` that is left when JavaScript cuts a string in the middle of an emoji.
//!
//! JSON can hold one and a Rust string cannot. While an expression runs, each has a **stand-in** among the last 2,048
//! code points, which are for private use. The output gets the surrogate back.

use crate::Failure;

const FIRST_SURROGATE: u32 = 0xD800;
const FIRST_STAND_IN: char = '\u{10F800}';

/// What the strings of one record hold.
#[derive(Clone, Copy, Default)]
pub struct Surrogates {
    are_present: bool,
    /// The record has a character of its own that could be taken for a stand-in.
    has_lookalike: bool,
}

impl Surrogates {
    /// Looks for lookalikes in a string of the record.
    pub fn note(&mut self, text: &[u8]) {
        self.has_lookalike |= !text.is_ascii() && text.windows(3).any(|it| matches!(it, [0xF4, 0x8F, 0xA0..=0xBF]));
    }

    /// Takes UTF-8 that may encode surrogates too, and puts their stand-ins in their places.
    pub fn replace(&mut self, wtf8: &[u8]) -> String {
        self.note(wtf8);
        let mut utf8 = Vec::with_capacity(wtf8.len());
        for (at, byte) in wtf8.iter().enumerate() {
            // A surrogate and its stand-in end in the same two bytes.
            if matches!(wtf8[at..], [0xED, 0xA0..=0xBF, ..]) {
                self.are_present = true;
                utf8.extend([0xF4, 0x8F]);
            } else {
                utf8.push(*byte);
            }
        }
        String::from_utf8(utf8).expect("surrogates are all that sets WTF-8 apart from UTF-8")
    }

    /// Whether this part of a result has a stand-in.
    pub fn are_in(self, text: &str) -> bool {
        self.are_present && text.chars().any(|it| it >= FIRST_STAND_IN)
    }

    /// Writes each stand-in in some JSON as its surrogate.
    pub fn restore(self, json: String) -> Result<String, Failure> {
        if !self.are_in(&json) {
            return Ok(json);
        }
        if self.has_lookalike {
            return Err("the record has both a lone surrogate and a character from U+10F800 up".into());
        }
        let mut restored = String::with_capacity(json.len());
        for character in json.chars() {
            match u32::from(character).checked_sub(FIRST_STAND_IN.into()) {
                Some(place) => restored += &format!("\\u{:x}", FIRST_SURROGATE + place),
                None => restored.push(character),
            }
        }
        Ok(restored)
    }
}
