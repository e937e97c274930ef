//! The `Schemas` service.

use std::sync::Arc;

use flotilla_base::{ErrorKind, Result};
use flotilla_broker::{NewModel, Session};
use flotilla_metadata::data_model::{Definition, Format, Version};
use flotilla_proto::v1::{self, SchemaType, schemas_server::Schemas};
use tonic::Request;

use crate::{
    service::Service,
    status::{Answer, respond},
};

#[tonic::async_trait]
impl Schemas for Service {
    async fn set_schema(&self, request: Request<v1::SetSchemaRequest>) -> Answer<v1::SetSchemaResponse> {
        respond(set(&self.session()?, request.into_inner()).await)
    }

    async fn get_schemas(&self, request: Request<v1::GetSchemasRequest>) -> Answer<v1::GetSchemasResponse> {
        respond(self.session()?.modelled_topic(&request.get_ref().topic).await.map(|topic| v1::GetSchemasResponse {
            versions: topic.models.versions().iter().map(describe).collect(),
            current_version: topic.models.current_number(),
        }))
    }

    async fn remove_schema(&self, request: Request<v1::RemoveSchemaRequest>) -> Answer<v1::RemoveSchemaResponse> {
        let removed = self.session()?.remove_model(&request.get_ref().topic).await;
        respond(removed.map(|changed| v1::RemoveSchemaResponse { changed }))
    }

    async fn list_schema_spans(
        &self,
        request: Request<v1::ListSchemaSpansRequest>,
    ) -> Answer<v1::ListSchemaSpansResponse> {
        respond(spans(&self.session()?, request.into_inner()).await)
    }
}

async fn set(session: &Session, request: v1::SetSchemaRequest) -> Result<v1::SetSchemaResponse> {
    let (name, model) = new_model(request)?;
    let (topic, changed) = session.set_model(&name, model).await?;
    Ok(v1::SetSchemaResponse { version: topic.models.last_number(), changed })
}

async fn spans(session: &Session, request: v1::ListSchemaSpansRequest) -> Result<v1::ListSchemaSpansResponse> {
    let partition = session.partition(&request.topic, request.partition).await?;
    let (spans, end) = session.patiently(|| session.model_spans(&partition)).await?;
    let spans = spans.0.into_iter().map(|(start, version)| v1::SchemaSpan { start_offset: start.0, version });
    Ok(v1::ListSchemaSpansResponse { spans: spans.collect(), end_offset: end.0 })
}

/// The topic's name, and what it is to get.
pub fn new_model(request: v1::SetSchemaRequest) -> Result<(String, NewModel)> {
    let schema = request.schema.unwrap_or_default();
    let format = match schema.r#type() {
        SchemaType::Json => Format::Json,
        SchemaType::Avro => Format::Avro,
        SchemaType::Protobuf => Format::Protobuf,
        SchemaType::Unspecified => return Err(ErrorKind::InvalidRequest.with("the request needs a schema with a type")),
    };
    let definition = Definition { format, text: schema.text.into(), message: schema.message };
    Ok((request.topic, NewModel { definition, force: request.force }))
}

fn describe(version: &Arc<Version>) -> v1::Schema {
    v1::Schema { text: version.definition.text.to_string(), ..outline(version) }
}

/// Without its text.
pub fn outline(version: &Arc<Version>) -> v1::Schema {
    let r#type = match version.definition.format {
        Format::Json => SchemaType::Json,
        Format::Avro => SchemaType::Avro,
        Format::Protobuf => SchemaType::Protobuf,
    };
    let message = version.definition.message.clone();
    v1::Schema { r#type: r#type.into(), text: String::new(), message, version: version.number }
}
