//! The gRPC API, in which names matter, and the peer protocol, in which only the wire form does.

use std::{collections::BTreeSet, fs, path::PathBuf};

use flotilla_interfaces::{Facts, check, is_recording};
use flotilla_proto::v1::ERROR_TRAILER;
use prost_reflect::{DescriptorPool, FieldDescriptor, Kind, MessageDescriptor, MethodDescriptor};

use crate::harness::repository;

/// The messages that no method reaches, because they travel as `bytes` or are stored. Each has a label that never changes,
/// and its present name.
const ENCODED_APART: &[(&str, &str)] = &[
    ("creation", "flotilla.peer.v1.Creation"),
    ("entry-header", "flotilla.peer.v1.EntryHeader"),
    ("identity", "flotilla.peer.v1.Identity"),
];

#[test]
fn the_grpc_api_keeps_what_was_released() {
    let (pool, mut facts) = (compile("flotilla/v1"), Facts::from([format!("{ERROR_TRAILER} is the error's trailer")]));
    for method in methods(&pool) {
        let [(input, request), (output, response)] = directions(&method);
        facts.insert(format!(
            "{}: {input} {} -> {output} {}",
            path(&method),
            request.full_name(),
            response.full_name()
        ));
    }
    for message in pool.all_messages().filter(|message| !message.is_map_entry()) {
        facts.insert(format!("{} is a message", message.full_name()));
        for field in message.fields() {
            let oneof = oneof(&field).map_or(String::new(), |name| format!(" in oneof {name}"));
            let (name, number) = (field.full_name(), field.number());
            facts.insert(format!("{name} = {number}: {}{}{oneof}", cardinality(&field), type_name(&field.kind())));
        }
    }
    for it in pool.all_enums() {
        facts.extend(it.values().map(|value| format!("{}.{} = {}", it.full_name(), value.name(), value.number())));
    }
    check("grpc", &facts);
}

#[test]
fn the_peer_protocol_keeps_what_was_released() {
    let (pool, mut wire) = (compile("flotilla/peer/v1"), WireForm::default());
    for method in methods(&pool) {
        let ([(input, request), (output, response)], path) = (directions(&method), path(&method));
        wire.facts.insert(format!("{path}: {input} -> {output}"));
        wire.add(&format!("{path} request"), &request, &[]);
        wire.add(&format!("{path} response"), &response, &[]);
    }
    for (label, name) in ENCODED_APART {
        if let Some(message) = pool.get_message_by_name(name) {
            wire.add(label, &message, &[]);
        }
    }
    if is_recording() {
        for message in pool.all_messages() {
            assert!(wire.reached.contains(message.full_name()), "add {} to ENCODED_APART", message.full_name());
        }
    }
    check("peer", &wire.facts);
}

/// Names each field by the numbers that lead to it, so `request.3.1` is field 1 of the message in a request's field 3.
#[derive(Default)]
struct WireForm {
    facts: Facts,
    /// The full names of the messages that the facts cover.
    reached: BTreeSet<String>,
}

impl WireForm {
    fn add(&mut self, path: &str, message: &MessageDescriptor, enclosing: &[&MessageDescriptor]) {
        if enclosing.contains(&message) {
            return;
        }
        self.reached.insert(message.full_name().to_owned());
        for field in message.fields() {
            let path = format!("{path}.{}", field.number());
            let kind = match field.kind() {
                Kind::Message(inner) => {
                    self.add(&path, &inner, &[enclosing, &[message]].concat());
                    if field.is_map() { "map" } else { "message" }.to_owned()
                }
                Kind::Enum(it) => {
                    self.facts.extend(it.values().map(|it| format!("{path} may be {} # {}", it.number(), it.name())));
                    "enum".to_owned()
                }
                scalar => type_name(&scalar),
            };
            let oneof = oneof(&field).map_or("", |_| " in a oneof");
            self.facts.insert(format!(
                "{path}: {}{kind}{oneof} # {}.{}",
                cardinality(&field),
                message.name(),
                field.name()
            ));
        }
    }
}

/// The descriptors of all files in a folder of `proto/`.
fn compile(folder: &str) -> DescriptorPool {
    let root = repository().join("proto");
    let files = fs::read_dir(root.join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let is_proto = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "proto");
    DescriptorPool::from_file_descriptor_set(protox::compile(files.filter(is_proto), [&root]).unwrap()).unwrap()
}

fn methods(pool: &DescriptorPool) -> Vec<MethodDescriptor> {
    pool.services().flat_map(|service| Vec::from_iter(service.methods())).collect()
}

fn path(method: &MethodDescriptor) -> String {
    format!("/{}/{}", method.parent_service().full_name(), method.name())
}

/// The request and the response, each with whether it is one message or a stream.
fn directions(method: &MethodDescriptor) -> [(&'static str, MessageDescriptor); 2] {
    let count = |is_stream| if is_stream { "stream" } else { "one" };
    [(count(method.is_client_streaming()), method.input()), (count(method.is_server_streaming()), method.output())]
}

fn cardinality(field: &FieldDescriptor) -> &'static str {
    match field.field_descriptor_proto().proto3_optional() {
        true => "optional ",
        false if field.is_list() => "repeated ",
        false => "",
    }
}

/// The compiler also puts each `optional` field in a oneof of its own, which does not count.
fn oneof(field: &FieldDescriptor) -> Option<String> {
    field.containing_oneof().filter(|oneof| !oneof.is_synthetic()).map(|oneof| oneof.name().to_owned())
}

fn type_name(kind: &Kind) -> String {
    match kind {
        Kind::Message(entry) if entry.is_map_entry() => {
            let (key, value) = (entry.map_entry_key_field(), entry.map_entry_value_field());
            format!("map<{}, {}>", type_name(&key.kind()), type_name(&value.kind()))
        }
        Kind::Message(message) => message.full_name().to_owned(),
        Kind::Enum(it) => format!("enum {}", it.full_name()),
        // prost-reflect prints a scalar as it is spelled in a `.proto` file.
        scalar => format!("{scalar:?}"),
    }
}
