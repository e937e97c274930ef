//! The fields that creating and editing a topic share. Each setting's field has the setting's name.

use std::collections::BTreeMap;

use flotilla_base::{
    Result, Settings,
    settings::{CLEANUP_POLICY, Effective, Kind, RETENTION_BYTES, RETENTION_MS, Setting, TABLE},
    units::parse_duration,
};
use flotilla_metadata::{Topic, TopicChange, TopicSpec};
use maud::{Markup, html};

use crate::params::Params;

const PROMINENT: [&str; 3] = [RETENTION_MS.name, RETENTION_BYTES.name, CLEANUP_POLICY.name];

/// The settings that have an effect.
pub fn honoured(topic: &Topic) -> impl Iterator<Item = Effective> {
    let all = topic.settings.effective(topic.replication_factor, &Settings::default());
    all.into_iter().filter(|it| it.setting.help.is_some())
}

/// The form of a topic as it is. It also keeps each value as `was.NAME`, so that only what is edited gets sent.
pub fn filled_in(topic: &Topic) -> Params {
    let numbers = [("partitions", topic.partitions.len()), ("replicas", topic.replication_factor)];
    let values = (numbers.into_iter().map(|(name, it)| (name, it.to_string())))
        .chain([("description", topic.description.clone())])
        .chain(topic.settings.overrides().map(|(name, value)| (name.as_str(), Setting::show(name, value))));
    values.fold(Params::default(), |form, (name, value)| form.with(&former(name), &value).with(name, value))
}

pub fn fields(form: &Params) -> Markup {
    let others = || TABLE.iter().filter(|it| it.help.is_some() && !PROMINENT.contains(&it.name));
    let policies = [
        ("", "Default"),
        ("delete", "Delete old records"),
        ("compact", "Keep the last for each key"),
        ("compact,delete", "Both"),
    ];
    html! {
        (form.field("description", "Description").placeholder("One line on what the topic is for").input())
        div.fields {
            (form.field("partitions", "Partitions").placeholder("Default").hint("How many consumers of a group can read at once.").input())
            (form.field("replicas", "Replicas").placeholder("Default").hint("How many nodes hold each partition.").input())
            (form.field(CLEANUP_POLICY.name, "Cleanup").select(policies))
            (form.field(RETENTION_MS.name, "Retention").placeholder("Default").hint("Such as 12h, 7 days or forever.").input())
            (form.field(RETENTION_BYTES.name, "Size limit").placeholder("Default").hint("For each partition, such as 500MB or unlimited.").input())
        }
        details open[others().any(|it| form.given(it.name).is_some())] {
            summary { "More settings" }
            div.fields {
                @for it in others() {
                    @let default = it.default.map(|value| Setting::show(it.name, value)).unwrap_or_default();
                    (form.field(it.name, it.name).placeholder(&default).hint(it.help.unwrap_or_default()).input())
                }
            }
        }
        @for name in names().map(former).filter(|name| form.has(name)) { input type="hidden" name=(name) value=(form.raw(&name)); }
    }
}

pub fn spec(form: &Params) -> Result<TopicSpec> {
    let TopicChange { partitions, replication_factor, set, description, .. } = change(form)?;
    let description = description.unwrap_or_default();
    Ok(TopicSpec { partitions, replication_factor, settings: set, description, ..TopicSpec::default() })
}

/// What somebody else has changed meanwhile is left alone, and so is a size that was shown rounded.
pub fn change(form: &Params) -> Result<TopicChange> {
    let is_edited = |name: &str| form.text(name) != form.text(&former(name));
    let (mut set, mut reset) = (BTreeMap::new(), Vec::new());
    for setting in TABLE.iter().filter(|it| form.has(it.name) && is_edited(it.name)) {
        match form.read(setting.name, |text| stored(setting, text))? {
            Some(value) => drop(set.insert(setting.name.to_owned(), value)),
            None => reset.push(setting.name.to_owned()),
        }
    }
    Ok(TopicChange {
        partitions: form.count("partitions")?.filter(|_| is_edited("partitions")),
        replication_factor: form.count("replicas")?.filter(|_| is_edited("replicas")),
        description: is_edited("description").then(|| form.text("description").to_owned()),
        set,
        reset,
        ..TopicChange::default()
    })
}

fn stored(setting: &Setting, text: &str) -> Result<String> {
    let is_unlimited = ["-1", "forever", "unlimited"].iter().any(|word| word.eq_ignore_ascii_case(text));
    Ok(match setting.kind {
        Kind::Millis { min: -1 } | Kind::Bytes { min: -1, .. } if is_unlimited => "-1".to_owned(),
        Kind::Millis { .. } if is_unlimited && text != "-1" => i64::MAX.to_string(),
        // Whoever types 7 as a retention does not mean milliseconds.
        _ if setting.name == RETENTION_MS.name => parse_duration(text)?.as_millis().to_string(),
        _ => text.to_owned(),
    })
}

fn names() -> impl Iterator<Item = &'static str> {
    let settings = TABLE.iter().filter(|it| it.help.is_some()).map(|it| it.name);
    ["description", "partitions", "replicas"].into_iter().chain(settings)
}

fn former(name: &str) -> String {
    format!("was.{name}")
}
