//! The command line, against that of every release. `tests/interfaces/README.md` is the guide.

use std::{collections::BTreeSet, iter};

use clap::{Arg, ArgAction, Command, CommandFactory};
use flotilla_interfaces::{Facts, Release, check};

/// Words that some flag accepts, though its help does not name them.
const SYNONYMS: &[&str] = &["forever", "infinite", "jsonschema", "none", "now", "proto", "unlimited"];

#[test]
fn the_command_line_keeps_what_was_released() {
    let mut root = crate::Command::command();
    root.build();
    let mut survey = Survey { facts: Facts::new(), known_words: known_words() };
    survey.command("flotilla", &root);
    survey.facts.extend(crate::config::variables().map(|variable| format!("serve reads {variable}")));
    check("commands", &survey.facts);
}

/// The synonyms, and every word that a release accepted somewhere, since a flag's help may stop naming it.
fn known_words() -> BTreeSet<String> {
    let released = Release::all().into_iter().filter_map(|release| release.facts("commands")).flatten();
    let accepted = released.filter_map(|fact| Some(fact.split_once(" accepts ")?.1.to_owned()));
    accepted.chain(SYNONYMS.iter().map(ToString::to_string)).collect()
}

/// An alias gets the same facts as the name that it stands for, so a rename passes if the old name stays as an alias.
struct Survey {
    facts: Facts,
    known_words: BTreeSet<String>,
}

impl Survey {
    fn command(&mut self, path: &str, command: &Command) {
        self.facts.insert(path.to_owned());
        self.facts.extend(requirements(command).map(|required| format!("{path} requires {required}")));
        for arg in command.get_arguments().filter(|arg| !matches!(arg.get_action(), ArgAction::Help)) {
            let properties = self.properties(arg);
            for name in names(arg) {
                self.facts.extend(properties.iter().map(|property| format!("{path} {name} {property}")));
            }
        }
        let parent = if path == "flotilla" { String::new() } else { format!("{path} ") };
        for subcommand in command.get_subcommands().filter(|it| it.get_name() != "help") {
            for name in iter::once(subcommand.get_name()).chain(subcommand.get_all_aliases()) {
                self.command(&format!("{parent}{name}"), subcommand);
            }
        }
    }

    fn properties(&self, arg: &Arg) -> Vec<String> {
        let values = arg.get_num_args().expect("the command is built");
        let abilities = [
            (values.min_values() == 0, "works without a value"),
            (values.max_values() > 0, "takes a value"),
            (values.max_values() > 1, "takes several values"),
            (arg.get_value_delimiter() == Some(','), "takes a list with commas"),
            (matches!(arg.get_action(), ArgAction::Append | ArgAction::Count), "can be repeated"),
        ];
        let shorts = arg.get_short().into_iter().chain(arg.get_all_short_aliases().unwrap_or_default());
        (abilities.into_iter().filter(|(holds, _)| *holds).map(|(_, ability)| ability.to_owned()))
            .chain(shorts.map(|short| format!("is also -{short}")))
            .chain(arg.get_env().map(|variable| format!("reads {}", variable.display())))
            .chain(self.choices(arg).into_iter().map(|word| format!("accepts {word}")))
            .collect()
    }

    /// The words that mean something as its value. clap lists only those of a `ValueEnum`, so others are tried.
    fn choices(&self, arg: &Arg) -> Vec<String> {
        if !arg.get_action().takes_values() {
            return Vec::new();
        }
        let value = Arg::new("value").value_parser(arg.get_value_parser().clone());
        let mut parser = Command::new("parser").no_binary_name(true).arg(value);
        let mut accepts = |word: &str| parser.try_get_matches_from_mut([word]).is_ok();
        if accepts("nonsense") {
            return Vec::new();
        }
        let (listed, help) = (arg.get_possible_values(), arg.get_help().map(ToString::to_string).unwrap_or_default());
        let is_word = |word: &&str| word.starts_with(|c: char| c.is_ascii_lowercase());
        (listed.iter().flat_map(|value| value.get_name_and_aliases()))
            .chain(help.split(|c: char| !c.is_ascii_alphanumeric()).filter(is_word))
            .chain(self.known_words.iter().map(String::as_str))
            .filter(|word| accepts(word))
            .map(str::to_owned)
            .collect()
    }
}

/// The usual name comes first. A positional argument goes by its position, which is all that a caller relies on.
fn names(arg: &Arg) -> Vec<String> {
    match (arg.get_index(), arg.get_long()) {
        (Some(position), _) => vec![format!("argument {position}")],
        (None, Some(long)) => {
            iter::once(long).chain(arg.get_all_aliases().unwrap_or_default()).map(|it| format!("--{it}")).collect()
        }
        (None, None) => Vec::from_iter(arg.get_short().map(|short| format!("-{short}"))),
    }
}

fn requirements(command: &Command) -> impl Iterator<Item = String> {
    let args = command.get_arguments().filter(|arg| arg.is_required_set()).map(|arg| names(arg).remove(0));
    let groups = command.get_groups().filter(|group| group.is_required_set());
    args.chain(groups.map(|group| format!("a flag of the group {}", group.get_id())))
        .chain(command.is_subcommand_required_set().then(|| "a subcommand".to_owned()))
}
