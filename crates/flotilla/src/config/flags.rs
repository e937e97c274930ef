//! The flags of `serve`. Each field of [`Flags`] is also a variable and a key of the config file, with no further edit.

use std::{env, error::Error, ffi::OsString, path::PathBuf, str::FromStr, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Arg, ArgMatches, Command, CommandFactory, FromArgMatches, Parser, builder::BoolishValueParser};
use flotilla_base::{Address, Listener, NodeId, quoted, units::parse_duration};

use super::{
    LogFormat, config_file,
    http::HttpFlags,
    ranges::{GIB, KIB, size},
    storage::StorageFlags,
    transport::TransportFlags,
};

// Defaults belong in `options::resolve`. One declared here would overwrite the variable and the file.
#[derive(Debug, Default, Parser)]
#[command(no_binary_name = true)]
#[command(
    after_help = "Each flag is also a key of the config file. A flag beats its variable, which beats the file.\n\
                        FLOTILLA_LOG filters the log, as in FLOTILLA_LOG=debug."
)]
pub struct Flags {
    /// This node's number, unique in its cluster [default: 1]
    #[arg(long, value_name = "ID")]
    pub node_id: Option<NodeId>,

    /// The folder for this node's data [default: ./flotilla-data]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,

    /// Where to accept clients. Repeat it, with names, for several networks [default: 127.0.0.1:9092]
    #[arg(long, value_name = "[NAME://]HOST:PORT", value_delimiter = ',')]
    pub listen: Vec<Listener>,

    /// Where clients reach the listener of that name [default: its own address]
    #[arg(long, value_name = "[NAME://]HOST:PORT", value_delimiter = ',')]
    pub advertise: Vec<Listener>,

    /// Where to accept other nodes [default: this node's entry in --peers]
    #[arg(long, value_name = "HOST:PORT")]
    pub peer_listen: Option<Address>,

    /// Where other nodes reach this one [default: its entry in --peers, or else --peer-listen]
    #[arg(long, value_name = "HOST:PORT")]
    pub peer_advertise: Option<Address>,

    /// The peer addresses of the cluster's founders. A node that is not listed joins through them
    #[arg(long, value_name = "ID=HOST:PORT,...", value_delimiter = ',')]
    pub peers: Vec<Peer>,

    /// The rack or zone that this node is in
    #[arg(long, value_name = "NAME")]
    pub rack: Option<String>,

    /// A folder from `flotilla tls`. With it, every port needs a certificate, and users need grants
    #[arg(long, value_name = "DIR")]
    pub tls_dir: Option<PathBuf>,

    /// Allow ports beyond loopback without --tls-dir. Whoever can reach them has every right [default: false]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    pub insecure: Option<bool>,

    /// How much this node sends each second to fill new replicas [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = size(64 * KIB..=1024 * GIB))]
    pub move_rate: Option<usize>,

    /// Create a topic when a Kafka client first asks for it [default: false]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    pub auto_create_topics: Option<bool>,

    /// How long a Kafka consumer with group.protocol=consumer may be silent before it loses its partitions [default: 45s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub consumer_session_timeout: Option<Duration>,

    /// How the log is written: text, or json with an object on each line [default: text]
    #[arg(long, value_name = "FORMAT")]
    pub log_format: Option<LogFormat>,

    /// A TOML file with values for the other flags
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Stop when standard input closes, which is how a node of `flotilla dev` learns that its parent has died
    #[arg(long, hide = true)]
    pub stop_with_stdin: bool,

    #[command(flatten)]
    pub http: HttpFlags,

    #[command(flatten)]
    pub storage: StorageFlags,

    #[command(flatten)]
    pub transport: TransportFlags,
}

/// `ID=HOST:PORT`.
#[derive(Debug, Clone)]
pub struct Peer {
    pub id: NodeId,
    pub address: Address,
}

impl FromStr for Peer {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (id, address) = text.split_once('=').with_context(|| format!("{} is not ID=HOST:PORT", quoted(text)))?;
        Ok(Self { id: id.parse()?, address: address.parse()? })
    }
}

/// Values for one flag, from somewhere other than the command line.
#[derive(Debug)]
pub struct Assignment {
    pub flag: String,
    pub values: Vec<OsString>,
    /// Where the user wrote it.
    pub origin: String,
}

impl Flags {
    /// Lays the variables over the config file, and the command line over both.
    pub fn gather(command_line: &ArgMatches) -> Result<Self> {
        let without_file = Self::layered(Vec::new(), command_line)?;
        let Some(path) = &without_file.config else { return Ok(without_file) };
        let keys: Vec<_> = names().filter(|name| name != "config").collect();
        Self::layered(config_file::read(path, &keys)?, command_line)
    }

    fn layered(file: Vec<Assignment>, command_line: &ArgMatches) -> Result<Self> {
        let mut flags = Self::default();
        for assignment in file.into_iter().chain(names().filter_map(from_environment)) {
            flags.assign(&assignment).context(assignment.origin)?;
        }
        flags.update_from_arg_matches(command_line)?;
        Ok(flags)
    }

    fn assign(&mut self, Assignment { flag, values, .. }: &Assignment) -> Result<()> {
        let repeats = Self::command()
            .get_arguments()
            .any(|arg| arg.get_long() == Some(flag) && matches!(arg.get_action(), clap::ArgAction::Append));
        ensure!(repeats || values.len() <= 1, "{flag} takes one value, not a list");
        let arguments = values.iter().map(|value| OsString::from_iter([format!("--{flag}=").into(), value.clone()]));
        // clap's own wording would blame a flag that the user never typed.
        self.try_update_from(arguments)
            .map_err(|error| anyhow!(error.source().map_or_else(|| error.kind().to_string(), ToString::to_string)))
    }
}

/// The variables that `serve` reads its flags from.
pub fn variables() -> impl Iterator<Item = String> {
    names().map(|name| variable(&name))
}

pub fn name_variables_in_help(command: Command) -> Command {
    command.mut_args(|arg| match (arg.get_long(), arg.get_help()) {
        (Some(name), Some(help)) => {
            let help = format!("{help} [env: {}]", variable(name));
            arg.help(help)
        }
        _ => arg,
    })
}

fn names() -> impl Iterator<Item = String> {
    let command = Flags::command();
    let visible = command.get_arguments().filter(|arg| !arg.is_hide_set());
    visible.filter_map(Arg::get_long).map(str::to_owned).collect::<Vec<_>>().into_iter()
}

fn variable(flag: &str) -> String {
    format!("FLOTILLA_{}", flag.to_uppercase().replace('-', "_"))
}

/// An empty variable counts as unset, because that is what compose files and unit files make of a missing value.
fn from_environment(flag: String) -> Option<Assignment> {
    let origin = variable(&flag);
    let value = env::var_os(&origin).filter(|value| !value.is_empty())?;
    Some(Assignment { flag, values: vec![value], origin })
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, fs};

    use flotilla_base::{Settings, Transport};
    use flotilla_server::Tuning;

    use super::*;
    use crate::config::options;
    use flotilla_server::Config;

    const EXAMPLE: &str = include_str!("../../../../deploy/flotilla.toml");
    const MANUAL: &str = include_str!("../../../../docs/configuration.md");

    /// The keys that a config file sets, and the options that it gives.
    fn load(text: &str) -> (BTreeSet<String>, Config) {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let assignments = config_file::read(file.path(), &names().collect::<Vec<_>>()).unwrap();
        let mut flags = Flags::default();
        assignments.iter().for_each(|assignment| flags.assign(assignment).unwrap());
        (assignments.into_iter().map(|it| it.flag).collect(), options::resolve(flags, "here").unwrap())
    }

    #[test]
    fn the_example_file_loads_and_has_every_key_with_its_default() {
        assert_eq!(load(EXAMPLE).1.peers.len(), 3);

        let uncommented =
            EXAMPLE.lines().map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with([' ', '#'])));
        let lines: Vec<_> = uncommented.zip(EXAMPLE.lines()).map(|(key, line)| key.unwrap_or(line)).collect();
        let (keys, Config { transport, tuning, .. }) = load(&lines.join("\n"));
        assert_eq!(keys, names().filter(|name| name != "config").collect());
        let adapting = Transport { socket_send_buffer_bytes: None, socket_receive_buffer_bytes: None, ..transport };
        assert_eq!(adapting, Transport::default());
        let unset = Settings::default();
        assert_eq!(unset.write_buffers(&tuning.defaults), unset.write_buffers(&unset));
        assert_eq!(Tuning { defaults: unset, disk_reserve_bytes: None, ..tuning }, Tuning::default());
    }

    #[test]
    fn the_manual_has_every_flag() {
        names().for_each(|name| assert!(MANUAL.contains(&format!("`--{name} ")), "--{name} is missing"));
    }
}
