//! Records that name themselves, so that whoever finds one can tell which it is and whether it is intact.

pub const TOPIC: &str = "events";
pub const PARTITIONS: u32 = 5;

/// Each producer numbers its records for each partition from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    pub partition: u32,
    pub producer: u32,
    pub number: u32,
}

/// What a value turned out to be: a record as it was sent, or some other text.
pub type Found = Result<Id, String>;

impl Id {
    /// Some values are long enough for a blob file.
    pub fn value(self) -> String {
        let Self { partition, producer, number } = self;
        format!("{partition}-{producer}-{number}-").repeat(if number % 16 == 0 { 80 } else { 2 })
    }

    pub fn of(value: &[u8]) -> Found {
        let text = String::from_utf8_lossy(value);
        let mut fields = text.split('-').map_while(|field| field.parse().ok());
        let mut named = || Some(Self { partition: fields.next()?, producer: fields.next()?, number: fields.next()? });
        named().filter(|id| id.value() == text).ok_or_else(|| text.to_string())
    }
}
