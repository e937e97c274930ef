//! The calls that manage event processors.

use std::sync::Arc;

use flotilla_proto::v1::{
    CreateProcessorRequest, DeleteProcessorRequest, DescribeProcessorRequest, ListProcessorsRequest,
    PauseProcessorRequest, Processor, Reason, ResumeProcessorRequest, UpdateProcessorRequest,
};

use crate::{Client, Result, node::Node};

/// These are retried like the other admin calls.
impl Client {
    /// If an attempt's answer is lost and the next finds the processor there as asked for, that is a success.
    pub async fn create_processor(&self, request: CreateProcessorRequest) -> Result<()> {
        let create = |node: Arc<Node>, request| async move { node.processors().create_processor(request).await };
        match self.call_noting_doubt(request.clone(), create).await {
            (Err(error), true) if error.reason() == Some(Reason::AlreadyExists) => {
                let found = self.describe_processor(&request.name).await?;
                if fulfils(&found, &request) { Ok(()) } else { Err(error) }
            }
            (outcome, _) => outcome.map(drop),
        }
    }

    pub async fn update_processor(&self, request: UpdateProcessorRequest) -> Result<()> {
        let update = |node: Arc<Node>, request| async move { node.processors().update_processor(request).await };
        self.call(request, update).await.map(drop)
    }

    pub async fn pause_processor(&self, name: &str) -> Result<()> {
        let pause = |node: Arc<Node>, request| async move { node.processors().pause_processor(request).await };
        self.call(PauseProcessorRequest { name: name.to_owned() }, pause).await.map(drop)
    }

    pub async fn resume_processor(&self, name: &str) -> Result<()> {
        let resume = |node: Arc<Node>, request| async move { node.processors().resume_processor(request).await };
        self.call(ResumeProcessorRequest { name: name.to_owned() }, resume).await.map(drop)
    }

    /// If an attempt's answer is lost and the next finds the processor gone, that is a success.
    pub async fn delete_processor(&self, name: &str) -> Result<()> {
        let delete = |node: Arc<Node>, request| async move { node.processors().delete_processor(request).await };
        match self.call_noting_doubt(DeleteProcessorRequest { name: name.to_owned() }, delete).await {
            (Err(error), true) if error.reason() == Some(Reason::NotFound) => Ok(()),
            (outcome, _) => outcome.map(drop),
        }
    }

    pub async fn list_processors(&self) -> Result<Vec<Processor>> {
        let list = |node: Arc<Node>, request| async move { node.processors().list_processors(request).await };
        Ok(self.call(ListProcessorsRequest {}, list).await?.processors)
    }

    pub async fn describe_processor(&self, name: &str) -> Result<Processor> {
        let describe = |node: Arc<Node>, request| async move { node.processors().describe_processor(request).await };
        Ok(self.call(DescribeProcessorRequest { name: name.to_owned() }, describe).await?.processor.unwrap_or_default())
    }
}

/// The answer has a topic's shorter name, where the request may have its full one.
fn fulfils(found: &Processor, request: &CreateProcessorRequest) -> bool {
    let (Some(has), Some(asked)) = (&found.spec, &request.spec) else { return false };
    let is_topic = |asked: &str, has: &str| asked == has || asked.rsplit('/').next() == Some(has);
    (has.filter(), has.map(), has.key()) == (asked.filter(), asked.map(), asked.key())
        && has.tombstones() == asked.tombstones()
        && is_topic(asked.source(), has.source())
        && is_topic(asked.target(), has.target())
        && is_topic(asked.dead_letter(), has.dead_letter())
}
