//! Commands and settings that reach one topic, ready to paste.

use flotilla_metadata::access::Right;
use maud::{Markup, html};

use crate::{view::snippet, viewer::Viewer};

pub fn render(viewer: &Viewer, topic: &str, rights: &[Right]) -> Markup {
    let addresses: Vec<_> = viewer.nodes().into_iter().filter_map(|node| Some(node.address?.to_string())).collect();
    let (servers, has_tls) = (addresses.join(","), viewer.console.config.tls.is_some());
    let secure = |text: &'static str| if has_tls { text } else { "" };
    let allowed = |write: String, read: String| {
        let lines = [(Right::Write, write), (Right::Read, read)].into_iter().filter(|(it, _)| rights.contains(it));
        lines.map(|(_, line)| line).collect::<Vec<_>>().join("\n")
    };
    let flags = format!("--bootstrap-server {servers}{}", secure(" --credentials DIR"));
    let flotilla = allowed(
        format!("echo hello | flotilla produce {topic} {flags}"),
        format!("flotilla consume {topic} --from-beginning --until-end {flags}"),
    );
    let flags = format!("-b {servers}{} -t {topic}", secure(" -F DIR/librdkafka.properties"));
    let kcat = allowed(format!("echo hello | kcat -P {flags}"), format!("kcat -C -e {flags}"));
    let java = format!("bootstrap.servers={servers}{}", secure("\n# And the lines of DIR/client.properties."));
    let python = format!(
        "from kafka import KafkaConsumer, KafkaProducer\n\nsettings = dict(\n    bootstrap_servers=\"{servers}\",{}\n)\n{}",
        secure(
            "\n    security_protocol=\"SSL\",\n    ssl_cafile=\"DIR/ca.crt\",\
             \n    ssl_certfile=\"DIR/client.crt\",\n    ssl_keyfile=\"DIR/client.key\","
        ),
        allowed(
            format!("KafkaProducer(**settings).send(\"{topic}\", b\"hello\").get()"),
            format!("print(next(KafkaConsumer(\"{topic}\", auto_offset_reset=\"earliest\", **settings)).value)"),
        )
    );
    let ways = [
        ("flotilla", "Command line", flotilla),
        ("kcat", "kcat", kcat),
        ("python", "Python, with kafka-python", python),
        ("java", "Java, and Kafka's tools", java),
    ];
    html! {
        div.parts {
            @if has_tls { p.muted { code { "DIR" } " is the user's credentials folder." } }
            @for (id, name, text) in &ways { div id=(id) { h3 { (name) } (snippet(text)) } }
        }
    }
}
