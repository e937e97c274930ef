//! The messages of a model, in a form that is quick to walk.

use std::collections::HashMap;

use flotilla_base::limits::MAX_FIELD_NAME_BYTES;
use prost::encoding::WireType;
use prost_reflect::{ExtensionDescriptor, FieldDescriptor, Kind, MessageDescriptor, prost_types::FieldDescriptorProto};

use super::edition;
use crate::violation::{Checked, refuse};

const ANY: &str = "google.protobuf.Any";

/// The model's message, which is the first, and each one that it can hold.
pub struct Layout {
    pub messages: Vec<Message>,
    /// Each message's index, by its full name.
    places: HashMap<String, usize>,
}

pub struct Message {
    pub descriptor: MessageDescriptor,
    pub form: Form,
    /// In the order of their numbers.
    pub fields: Vec<Field>,
    /// Each field's index, by its name and by its JSON name.
    places: HashMap<String, usize>,
}

/// What a message is in JSON. Google's well-known types have forms of their own.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Object,
    /// A string, as a `Timestamp` is.
    Text,
    /// Just its one field, as an `Int32Value` or a `Struct` is.
    Wrapper,
    /// Whichever of its fields is set: `google.protobuf.Value`.
    Choice,
    Any,
}

pub struct Field {
    pub number: u32,
    /// An extension has its full name, in square brackets.
    pub name: String,
    pub kind: Kind,
    pub wire_type: WireType,
    /// The index of its message in the layout, if it holds one. A map holds its entries.
    pub message: Option<usize>,
    pub count: Count,
    pub is_required: bool,
    /// The index of its `oneof` in the message.
    pub oneof: Option<i32>,
    /// What readers take it for when it is not sent, unless it is a message or there can be several.
    pub default: Option<prost_reflect::Value>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Count {
    /// One value, which is not sent when it is zero.
    Implicit,
    /// One value or none: the field has presence.
    Optional,
    List {
        is_packed: bool,
    },
    Map,
}

impl Layout {
    pub fn of(root: &MessageDescriptor) -> Checked<Self> {
        let mut found = Found::default();
        found.place(root);
        let mut messages = Vec::new();
        while let Some(descriptor) = found.messages.get(messages.len()).cloned() {
            if descriptor.full_name() == ANY {
                descriptor.parent_pool().all_messages().for_each(|it| _ = found.place(&it));
            }
            messages.push(Message::of(descriptor, &mut found)?);
        }
        Ok(Self { messages, places: found.places })
    }

    pub fn root(&self) -> &Message {
        &self.messages[0]
    }

    pub fn named(&self, full_name: &str) -> Option<&Message> {
        self.places.get(full_name).map(|place| &self.messages[*place])
    }

    /// The message that the type URL of an `Any` names, if the model has it.
    pub fn at_url(&self, url: &str) -> Option<&Message> {
        self.named(url.rsplit_once('/')?.1)
    }

    pub fn held_by(&self, field: &Field) -> Option<&Message> {
        field.message.map(|place| &self.messages[place])
    }

    pub fn holds_any(&self) -> bool {
        self.places.contains_key(ANY)
    }
}

/// The messages that have been met so far.
#[derive(Default)]
struct Found {
    messages: Vec<MessageDescriptor>,
    places: HashMap<String, usize>,
}

impl Found {
    fn place(&mut self, message: &MessageDescriptor) -> usize {
        *self.places.entry(message.full_name().into()).or_insert_with(|| {
            self.messages.push(message.clone());
            self.messages.len() - 1
        })
    }
}

impl Message {
    fn of(descriptor: MessageDescriptor, found: &mut Found) -> Checked<Self> {
        let declared = descriptor.fields().map(|it| Field::declared(&it).map_err(|why| why.in_field(it.name())));
        let extensions = descriptor.extensions().map(|it| Field::extension(&it).map_err(|why| why.in_field(it.name())));
        let mut fields = declared.chain(extensions).collect::<Checked<Vec<_>>>()?;
        fields.sort_by_key(|field| field.number);
        let mut places = HashMap::new();
        for (place, field) in fields.iter_mut().enumerate() {
            field.message = field.kind.as_message().map(|it| found.place(it));
            places.insert(field.name.clone(), place);
            if let Some(declared) = descriptor.get_field(field.number) {
                places.entry(declared.json_name().into()).or_insert(place);
            }
        }
        let form = match descriptor.full_name().strip_prefix("google.protobuf.") {
            Some("Any") => Form::Any,
            Some("Value") => Form::Choice,
            Some("Timestamp" | "Duration" | "FieldMask") => Form::Text,
            Some("Struct" | "ListValue") => Form::Wrapper,
            Some(_) if descriptor.parent_file().name() == "google/protobuf/wrappers.proto" => Form::Wrapper,
            _ => Form::Object,
        };
        Ok(Self { descriptor, form, fields, places })
    }

    pub fn place_of(&self, number: u32) -> Option<usize> {
        self.fields.binary_search_by_key(&number, |it| it.number).ok()
    }

    pub fn numbered(&self, number: u32) -> Option<&Field> {
        self.place_of(number).map(|place| &self.fields[place])
    }

    /// The field that a key in JSON stands for.
    pub fn keyed(&self, key: &str) -> Option<&Field> {
        self.places.get(key).map(|place| &self.fields[*place])
    }

    pub fn named(&self, name: &str) -> Option<&Field> {
        self.keyed(name).filter(|field| field.name == name)
    }
}

/// `prost-reflect` decides whether a field is packed before it has interpreted the options, so it misses `[packed = ...]`.
fn list(field: &FieldDescriptorProto, kind: &Kind, is_packed_by_default: bool) -> Count {
    let is_packable = !matches!(kind, Kind::String | Kind::Bytes | Kind::Message(_));
    let stated = field.options.as_ref().and_then(|options| options.packed);
    Count::List { is_packed: is_packable && stated.unwrap_or(is_packed_by_default) }
}

impl Field {
    fn declared(field: &FieldDescriptor) -> Checked<Self> {
        let is_implicit = edition::is_implicit(field.field_descriptor_proto()) && field.kind().as_message().is_none();
        let has_presence = field.supports_presence() && !is_implicit;
        let count = if field.is_map() {
            Count::Map
        } else if field.is_list() {
            list(field.field_descriptor_proto(), &field.kind(), field.is_packed())
        } else if has_presence || field.parent_message().is_map_entry() {
            Count::Optional
        } else {
            Count::Implicit
        };
        let plain = Self::new(field.number(), field.name(), field.kind(), count, field.is_group())?;
        let has_default = plain.kind.as_message().is_none() && !field.is_list();
        Ok(Self {
            is_required: field.is_required(),
            oneof: field.field_descriptor_proto().oneof_index,
            default: has_default.then(|| field.default_value()),
            ..plain
        })
    }

    fn extension(field: &ExtensionDescriptor) -> Checked<Self> {
        let count = if field.is_list() {
            list(field.field_descriptor_proto(), &field.kind(), field.is_packed())
        } else {
            Count::Optional
        };
        Self::new(field.number(), &format!("[{}]", field.full_name()), field.kind(), count, field.is_group())
    }

    fn new(number: u32, name: &str, kind: Kind, count: Count, is_group: bool) -> Checked<Self> {
        let is_long = |name: &str| name.len() > MAX_FIELD_NAME_BYTES;
        if is_long(name) || kind.as_enum().is_some_and(|it| it.values().any(|it| is_long(it.name()))) {
            return refuse(format!("a name is longer than {MAX_FIELD_NAME_BYTES} bytes"));
        }
        if is_group {
            return refuse("groups are not supported: use a message");
        }
        let (name, wire_type) = (name.into(), kind.wire_type());
        Ok(Self { number, name, kind, wire_type, message: None, count, is_required: false, oneof: None, default: None })
    }

    pub fn is_list(&self) -> bool {
        matches!(self.count, Count::List { .. })
    }
}
