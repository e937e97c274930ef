//! Compiling a `.proto` text, with no file system.

use flotilla_base::{FeatureLevel, quoted};
use prost_reflect::{
    DescriptorPool, MessageDescriptor,
    prost_types::{
        DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorProto, UninterpretedOption,
    },
};
use protox::{
    Compiler,
    file::{File, FileResolver, GoogleFileResolver},
};

use super::{
    edition::{self, Features},
    imports,
    tokens::tokens,
};
use crate::violation::{Checked, Violation, deeper, refuse};

const FILE: &str = "schema.proto";

/// The model's message, and the feature level from which every node can compile it.
pub fn compile(text: &str, message: Option<&str>) -> Checked<(MessageDescriptor, FeatureLevel)> {
    check_nesting(text)?;
    let proto2 = edition::as_proto2(text)?;
    let parsed = File::from_source(FILE, proto2.as_deref().unwrap_or(text)).map_err(explain)?;
    let mut file = parsed.file_descriptor_proto().clone();
    if proto2.is_none()
        && file.dependency.iter().all(|name| GoogleFileResolver::new().open_file(name).is_ok())
        && let Ok(pool) = link(file.clone())
    {
        return Ok((choose(&pool, message)?, FeatureLevel::V1));
    }
    simplify(&mut file, proto2.is_some())?;
    let missing = file.dependency.iter().find(|name| built_in(name).is_none()).cloned();
    let pool = link(file).map_err(|why| match missing {
        Some(name) => {
            Violation::new(format!("{why}. No import is opened, so copy what it needs of {} into it", quoted(&name)))
        }
        None => why,
    })?;
    Ok((choose(&pool, message)?, FeatureLevel::V2))
}

/// The model's file, and the files that are built in. Any other is taken to be empty, which will do for a file that is
/// imported for its options.
struct Sources(FileDescriptorProto);

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        match name {
            FILE => Ok(File::from_file_descriptor_proto(self.0.clone())),
            _ => built_in(name).map_or_else(|| File::from_source(name, ""), Ok),
        }
    }
}

fn built_in(name: &str) -> Option<File> {
    GoogleFileResolver::new().open_file(name).ok().or_else(|| File::from_source(name, &imports::source(name)?).ok())
}

fn link(file: FileDescriptorProto) -> Checked<DescriptorPool> {
    let mut compiler = Compiler::with_file_resolver(Sources(file));
    compiler.open_file(FILE).map_err(explain)?;
    Ok(compiler.descriptor_pool())
}

/// Only this form of the error has the line and column.
fn explain(error: protox::Error) -> Violation {
    Violation::new(format!("{error:?}"))
}

/// Applies an edition's features, and takes out services and the options that say nothing about a value's bytes. Those
/// are often declared in files that are not here.
fn simplify(file: &mut FileDescriptorProto, is_edition: bool) -> Checked<()> {
    let options = file.options.take().unwrap_or_default();
    let features = is_edition.then(|| Features::default().with(&options.uninterpreted_option));
    file.service.clear();
    file.enum_type.iter_mut().for_each(simplify_enum);
    file.extension.iter_mut().try_for_each(|field| simplify_field(field, features))?;
    file.message_type.iter_mut().try_for_each(|message| simplify_message(message, features))
}

fn simplify_message(message: &mut DescriptorProto, features: Option<Features>) -> Checked<()> {
    message.options.iter_mut().for_each(|it| keep_standard(&mut it.uninterpreted_option));
    message.oneof_decl.iter_mut().for_each(|it| it.options = None);
    message.extension_range.iter_mut().for_each(|it| it.options = None);
    message.enum_type.iter_mut().for_each(simplify_enum);
    message.field.iter_mut().chain(&mut message.extension).try_for_each(|field| simplify_field(field, features))?;
    message.nested_type.iter_mut().try_for_each(|nested| simplify_message(nested, features))
}

fn simplify_field(field: &mut FieldDescriptorProto, features: Option<Features>) -> Checked<()> {
    let options = &mut field.options.get_or_insert_default().uninterpreted_option;
    let features = features.map(|it| it.with(options));
    keep_standard(options);
    features.map_or(Ok(()), |it| it.apply(field))
}

fn simplify_enum(values: &mut EnumDescriptorProto) {
    values.options.iter_mut().for_each(|it| keep_standard(&mut it.uninterpreted_option));
    values.value.iter_mut().for_each(|it| it.options = None);
}

fn keep_standard(options: &mut Vec<UninterpretedOption>) {
    options.retain(|it| !edition::is_feature(it) && it.name.iter().all(|part| !part.is_extension));
}

fn choose(pool: &DescriptorPool, message: Option<&str>) -> Checked<MessageDescriptor> {
    let own = pool.all_messages().filter(|it| it.parent_file().name() == FILE && !it.is_map_entry());
    let own = Vec::from_iter(own);
    if own.iter().any(|it| it.full_name().starts_with("google.protobuf.")) {
        return refuse("the package google.protobuf is Google's: import its types");
    }
    let wanted = message.map(|name| name.trim().trim_start_matches('.'));
    let is_wanted = |it: &&MessageDescriptor| match wanted {
        Some(name) => [name, &format!("{}.{name}", it.package_name())].contains(&it.full_name()),
        None => it.parent_message().is_none(),
    };
    let names = own.iter().map(MessageDescriptor::full_name).collect::<Vec<_>>().join(", ");
    match (&own.iter().filter(is_wanted).collect::<Vec<_>>()[..], wanted) {
        ([found], _) | ([found, ..], Some(_)) => Ok((*found).clone()),
        _ if own.is_empty() => refuse("it has no message"),
        (_, Some(name)) => refuse(format!("it has no message {}, only {names}", quoted(name))),
        (_, None) => refuse(format!("it has several messages, so choose one with --message: {names}")),
    }
}

/// The parser bounds the nesting of messages, but not that of an option's value.
fn check_nesting(text: &str) -> Checked<()> {
    let depth = tokens(text).try_fold(0, |depth: usize, (_, token)| match token {
        "{" | "<" | "[" => deeper(depth),
        "}" | ">" | "]" => Ok(depth.saturating_sub(1)),
        _ => Ok(depth),
    });
    depth.map(drop)
}
