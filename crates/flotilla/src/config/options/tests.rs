use clap::Parser;
use flotilla_base::Transport;
use flotilla_server::Tuning;

use super::*;

fn resolve(flags: &str) -> Result<Config> {
    super::resolve(Flags::try_parse_from(flags.split_whitespace())?, "here")
}

fn address(text: &str) -> Option<Address> {
    Some(text.parse().unwrap())
}

fn listeners(texts: &[&str]) -> Vec<Listener> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

#[test]
fn without_flags_it_is_a_single_node_on_loopback() {
    let expected = Config {
        node: NodeId(1),
        data_dir: "flotilla-data".into(),
        listen: listeners(&["127.0.0.1:9092"]),
        advertise: listeners(&["127.0.0.1:9092"]),
        peer_listen: None,
        peer_advertise: None,
        peers: BTreeMap::new(),
        rack: None,
        move_rate: 64 << 20,
        tls_dir: None,
        insecure: false,
        http: None,
        auto_create_topics: false,
        tuning: Tuning::default(),
        transport: Transport::default(),
        consumer_session_timeout: Duration::from_secs(45),
        open_files: 1024,
    };
    assert_eq!(resolve("").unwrap(), expected);
}

#[test]
fn every_listener_is_advertised_once() {
    let options =
        resolve("--listen in://0.0.0.0:1,out://0.0.0.0:2 --listen any://a:0 --advertise OUT://far:9").unwrap();
    assert_eq!(options.advertise, listeners(&["in://here:1", "out://far:9", "any://a:0"]));
}

#[test]
fn a_founder_takes_its_peer_addresses_from_the_list() {
    let options = resolve("--node-id 2 --peers 1=a:1,2=b:1").unwrap();
    assert_eq!((options.peer_listen, options.peer_advertise), (address("b:1"), address("b:1")));

    let options = resolve("--node-id 2 --peers 1=a:1,2=b:1 --peer-listen 0.0.0.0:5").unwrap();
    assert_eq!((options.peer_listen, options.peer_advertise), (address("0.0.0.0:5"), address("b:1")));
}

#[test]
fn a_joiner_advertises_its_host_name_or_what_it_is_told() {
    let joiner = "--node-id 4 --peers 1=a:1 --peer-listen [::]:5";
    assert_eq!(resolve(joiner).unwrap().peer_advertise, address("here:5"));
    assert_eq!(resolve(&format!("{joiner} --peer-advertise d:6")).unwrap().peer_advertise, address("d:6"));
}

#[test]
fn what_could_not_work_is_refused() {
    for (flags, why) in [
        ("--listen a:1,a:2", "two addresses named default"),
        ("--listen x://a:1,y://0.0.0.0:1", "would share a port"),
        ("--listen a:1 --peers 1=a:1", "--listen a:1 and --peer-listen a:1 would share a port"),
        ("--advertise a:1,b:1", "--advertise has two addresses"),
        ("--advertise 0.0.0.0:1", "nobody can connect to a wildcard"),
        ("--listen in://a:1 --advertise b:1", "write it as in://b:1"),
        ("--peers 1=a:1,1=b:1", "lists node 1 twice"),
        ("--peers 1=a:1,2=A:1", "nodes 1 and 2 the same address"),
        ("--peers 1=0.0.0.0:1", "wildcard"),
        ("--peers 1=a:0", "port 0"),
        ("--peers a:1", "not ID=HOST:PORT"),
        ("--peers 2=b:1", "node 1 is not in --peers"),
        ("--peers 2=b:1 --peer-listen b:1", "to node 2: check --node-id"),
        ("--peer-advertise a:1", "add --peer-listen"),
        ("--peer-listen a:1 --peer-advertise [::]:1", "wildcard"),
        ("--idle-timeout 0", "is not from 100ms to 365d"),
        ("--keep-alive-interval 10", "is not a duration"),
        ("--max-request-size 1GB", "is not from 16.0 KiB to 33.0 MiB"),
        ("--request-memory 1MiB", "--max-request-size (33.0 MiB) does not fit in --request-memory"),
        ("--stream-window 9MiB", "does not fit in --connection-window"),
        ("--max-connections many", "is not from 1 to 1000000"),
        ("--rack a\u{1b}", "control code"),
        ("--consumer-session-timeout 1s", "from 3s to 30m"),
    ] {
        let error = resolve(flags).unwrap_err().to_string();
        assert!(error.contains(why), "{flags}: {error}");
    }
}
