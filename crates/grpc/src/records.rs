//! The `Records` service.

use flotilla_base::Result;
use flotilla_broker::Session;
use flotilla_proto::v1::{self, records_server::Records};
use futures::TryStreamExt;
use tonic::{Request, Response, Status, Streaming};

use crate::{
    consume, fetch, produce, request_memory, response_memory,
    selection::{self, chosen, position},
    service::Service,
    status::{Answer, Answers, IntoStatus, respond},
};

#[tonic::async_trait]
impl Records for Service {
    type ProduceStreamStream = Answers<v1::ProduceResponse>;
    type ProduceBatchesStream = Answers<v1::ProduceBatchResponse>;
    type ConsumeStream = Answers<v1::FetchResponse>;

    async fn produce(&self, request: Request<v1::ProduceRequest>) -> Answer<v1::ProduceResponse> {
        respond(produce::once(&self.session()?, request_memory::request(&request).await?).await)
    }

    async fn produce_stream(
        &self,
        requests: Request<Streaming<v1::ProduceRequest>>,
    ) -> Answer<Self::ProduceStreamStream> {
        Ok(Response::new(produce::stream(self.session()?, request_memory::requests(&requests)?)))
    }

    async fn produce_batches(
        &self,
        requests: Request<Streaming<v1::ProduceBatchRequest>>,
    ) -> Answer<Self::ProduceBatchesStream> {
        Ok(Response::new(produce::batches(self.session()?, request_memory::requests(&requests)?)))
    }

    async fn fetch(&self, request: Request<v1::FetchRequest>) -> Answer<v1::FetchResponse> {
        let session = self.reader(request.get_ref().isolation)?;
        let answer = fetch::answer(&session, request.into_inner()).await.map_err(IntoStatus::into_status)?;
        Ok(response_memory::one(&self.account, answer))
    }

    async fn consume(&self, request: Request<v1::ConsumeRequest>) -> Answer<Self::ConsumeStream> {
        let session = self.reader(request.get_ref().isolation)?;
        let records = consume::start(session, request.into_inner()).await.map_err(IntoStatus::into_status)?;
        Ok(response_memory::many(&self.account, records.map_err(IntoStatus::into_status)))
    }

    async fn list_offsets(&self, request: Request<v1::ListOffsetsRequest>) -> Answer<v1::ListOffsetsResponse> {
        respond(list_offsets(&self.reader(request.get_ref().isolation)?, request.into_inner()).await)
    }
}

impl Service {
    fn reader(&self, isolation: i32) -> Result<Session, Status> {
        Ok(self.session()?.reading(selection::isolation(isolation).map_err(IntoStatus::into_status)?))
    }
}

async fn list_offsets(session: &Session, request: v1::ListOffsetsRequest) -> Result<v1::ListOffsetsResponse> {
    let (topic, position) = (session.topic(&request.topic).await?, position(request.position));
    let located = session.locate_all(chosen(&topic, request.partitions)?, |_| position).await?;
    let offsets = located.into_iter().map(|(partition, located)| v1::PartitionOffset {
        partition: partition.number(),
        offset: located.offset.0,
        timestamp_ms: located.timestamp_ms,
        start_offset: located.extent.log_start_offset.0,
        end_offset: located.extent.end(session.isolation()).0,
    });
    Ok(v1::ListOffsetsResponse { offsets: offsets.collect() })
}
