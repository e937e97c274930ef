//! Changing a topic's settings: all at once, or one by one.

use std::collections::HashSet;

use flotilla_base::{Settings, limits::MAX_SETTING_VALUE_BYTES, quoted, settings::Setting};
use flotilla_broker::Session;
use flotilla_metadata::{Topic, TopicChange};
use kafka_protocol::{
    ResponseError,
    messages::{
        AlterConfigsRequest, AlterConfigsResponse, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse,
        alter_configs_response, incremental_alter_configs_response,
    },
    protocol::StrBytes,
};

use super::{
    TOPIC,
    changes::{alter, change_each, invalid},
    describe_configs::is_list,
};
use crate::{
    call::{Call, patience},
    refusal::{Refusal, code_and_message},
};

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// A type and a name.
type Resource = (i8, StrBytes);

struct Edit {
    name: StrBytes,
    operation: i8,
    value: Option<StrBytes>,
}

/// The two calls answer with different types of the same shape.
macro_rules! answers {
    ($module:ident, $outcomes:expr) => {
        Vec::from_iter($outcomes.into_iter().map(|((kind, name), outcome)| {
            let (code, message) = code_and_message(&outcome);
            let answer = $module::AlterConfigsResourceResponse::default();
            answer.with_resource_type(kind).with_resource_name(name).with_error_code(code).with_error_message(message)
        }))
    };
}

/// Whatever the request leaves out goes back to its default, unless stored records would be lost by that.
pub async fn alter_configs(call: &Call, request: AlterConfigsRequest) -> AlterConfigsResponse {
    let resources = request.resources.into_iter().map(|resource| {
        let edits = resource.configs.into_iter().map(|it| Edit { name: it.name, operation: SET, value: it.value });
        ((resource.resource_type, resource.resource_name), edits.collect())
    });
    let base = TopicChange { reset_all: true, ..TopicChange::default() };
    let outcomes = edit_each(call.session(), resources.collect(), base, request.validate_only).await;
    AlterConfigsResponse::default().with_responses(answers!(alter_configs_response, outcomes))
}

pub async fn incremental_alter_configs(
    call: &Call,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let resources = request.resources.into_iter().map(|resource| {
        let edits = resource.configs.into_iter();
        let edits = edits.map(|it| Edit { name: it.name, operation: it.config_operation, value: it.value });
        ((resource.resource_type, resource.resource_name), edits.collect())
    });
    let outcomes = edit_each(call.session(), resources.collect(), TopicChange::default(), request.validate_only).await;
    IncrementalAlterConfigsResponse::default().with_responses(answers!(incremental_alter_configs_response, outcomes))
}

async fn edit_each(
    session: &Session,
    resources: Vec<(Resource, Vec<Edit>)>,
    base: TopicChange,
    validate_only: bool,
) -> Vec<(Resource, Result<(), Refusal>)> {
    let edit = |(kind, name): Resource, edits: Vec<Edit>| {
        let base = base.clone();
        async move {
            if kind != TOPIC {
                return Err(invalid("only topics' settings change at run time: a node reads its own when it starts"));
            }
            let topic = session.topic(&name).await.map_err(Refusal::of_admin)?;
            alter(session, &name, with_edits(base, edits, &topic)?, validate_only).await
        }
    };
    change_each(resources, patience(0), edit).await
}

fn with_edits(mut change: TopicChange, edits: Vec<Edit>, topic: &Topic) -> Result<TopicChange, Refusal> {
    let mut seen = HashSet::new();
    for Edit { name, operation, value } in edits {
        let setting = Setting::named(&name)?;
        let name = setting.name.to_owned();
        match (operation, value) {
            _ if !seen.insert(setting.name) => return Err(invalid("the request names a setting more than once")),
            (DELETE, _) => change.reset.push(name),
            (SET, Some(value)) => change.set.extend([(name, value.to_string())]),
            (APPEND | SUBTRACT, Some(items)) => {
                change.set.extend([(name, edited_list(topic, setting, operation, &items)?)])
            }
            (SET | APPEND | SUBTRACT, None) => return Err(invalid("only a deletion may leave out the value")),
            _ => return Err(invalid("the operation must be set, delete, append or subtract")),
        }
    }
    Ok(change)
}

fn edited_list(topic: &Topic, setting: &Setting, operation: i8, items: &str) -> Result<String, Refusal> {
    if !is_list(setting) || items.len() > MAX_SETTING_VALUE_BYTES {
        let message = format!("{} is not a list that {} can be added to or taken from", setting.name, quoted(items));
        return Err(Refusal::new(ResponseError::InvalidConfig, message));
    }
    let effective = topic.settings.effective(topic.replication_factor, &Settings::default());
    let present = effective.iter().filter(|it| it.setting.name == setting.name).flat_map(|it| split(&it.value));
    let mut list: Vec<_> = present.collect();
    for item in split(items) {
        match operation {
            SUBTRACT => list.retain(|kept| *kept != item),
            _ if !list.contains(&item) => list.push(item),
            _ => {}
        }
    }
    Ok(list.join(","))
}

fn split(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
