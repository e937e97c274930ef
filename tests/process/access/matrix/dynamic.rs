//! Making any gRPC call from JSON, with what a node's reflection says.

use futures::stream;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, MethodDescriptor};
use tonic::{
    Request, Status,
    client::Grpc,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
    transport::Channel,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

use crate::harness::promptly;

/// Every call that the node advertises.
pub async fn methods(channel: Channel) -> Vec<MethodDescriptor> {
    let mut pool = DescriptorPool::new();
    let files = [flotilla_proto::v1::DESCRIPTORS, tonic_health::pb::FILE_DESCRIPTOR_SET];
    let reflection =
        [tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET, tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET];
    files.into_iter().chain(reflection).for_each(|set| pool.decode_file_descriptor_set(set).unwrap());

    let list = Some(MessageRequest::ListServices(String::new()));
    let requests = stream::iter([ServerReflectionRequest { message_request: list, ..Default::default() }]);
    let mut answers = ServerReflectionClient::new(channel).server_reflection_info(requests).await.unwrap().into_inner();
    let Some(MessageResponse::ListServicesResponse(list)) = answers.message().await.unwrap().unwrap().message_response
    else {
        panic!("reflection did not list the services");
    };
    let methods = |name: &str| Vec::from_iter(pool.get_service_by_name(name).expect(name).methods());
    list.service.iter().flat_map(|service| methods(&service.name)).collect()
}

/// Sends one message, and returns the first that comes back, as JSON.
pub async fn call(channel: &Channel, method: &MethodDescriptor, json: &str) -> Result<String, Status> {
    let request = DynamicMessage::deserialize(method.input(), &mut serde_json::Deserializer::from_str(json));
    let request = Request::new(stream::iter([request.unwrap_or_else(|error| panic!("{json}: {error}"))]));
    let path = format!("/{}/{}", method.parent_service().full_name(), method.name()).parse().unwrap();
    let calling = async {
        let mut grpc = Grpc::new(channel.clone());
        grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let answer = grpc.streaming(request, path, Dynamic(method.output())).await?.into_inner().message().await?;
        Ok(serde_json::to_string(&answer.unwrap_or_else(|| panic!("{} gave no answer", method.name()))).unwrap())
    };
    promptly(method.name(), calling).await
}

/// It has the type of the answers.
#[derive(Clone)]
struct Dynamic(MessageDescriptor);

impl Codec for Dynamic {
    type Encode = DynamicMessage;
    type Decode = DynamicMessage;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        self.clone()
    }

    fn decoder(&mut self) -> Self {
        self.clone()
    }
}

impl Encoder for Dynamic {
    type Item = DynamicMessage;
    type Error = Status;

    fn encode(&mut self, message: DynamicMessage, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        message.encode(out).map_err(|error| Status::from_error(error.into()))
    }
}

impl Decoder for Dynamic {
    type Item = DynamicMessage;
    type Error = Status;

    fn decode(&mut self, bytes: &mut DecodeBuf<'_>) -> Result<Option<DynamicMessage>, Status> {
        DynamicMessage::decode(self.0.clone(), bytes).map(Some).map_err(|error| Status::from_error(error.into()))
    }
}
