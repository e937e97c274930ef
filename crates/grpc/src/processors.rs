//! The `Processors` service.

use flotilla_broker::{ProcessorFields, ProcessorStatus, ProcessorStep, Session};
use flotilla_metadata::processor::{Expressions, Spec};
use flotilla_partition::Partition;
use flotilla_processors::{Fault, Hold, RecordCounts, Standing};
use flotilla_proto::v1::{self, ProcessorState, processor_partition, processors_server::Processors};
use tonic::{Request, Response};

use crate::{
    service::Service,
    status::{Answer, respond},
};

#[tonic::async_trait]
impl Processors for Service {
    async fn create_processor(
        &self,
        request: Request<v1::CreateProcessorRequest>,
    ) -> Answer<v1::CreateProcessorResponse> {
        let request = request.into_inner();
        change(self, &request.name, ProcessorStep::Create(fields(request.spec))).await
    }

    async fn update_processor(
        &self,
        request: Request<v1::UpdateProcessorRequest>,
    ) -> Answer<v1::UpdateProcessorResponse> {
        let request = request.into_inner();
        change(self, &request.name, ProcessorStep::Update(fields(request.spec))).await
    }

    async fn pause_processor(&self, request: Request<v1::PauseProcessorRequest>) -> Answer<v1::PauseProcessorResponse> {
        change(self, &request.get_ref().name, ProcessorStep::SetPaused(true)).await
    }

    async fn resume_processor(
        &self,
        request: Request<v1::ResumeProcessorRequest>,
    ) -> Answer<v1::ResumeProcessorResponse> {
        change(self, &request.get_ref().name, ProcessorStep::SetPaused(false)).await
    }

    async fn delete_processor(
        &self,
        request: Request<v1::DeleteProcessorRequest>,
    ) -> Answer<v1::DeleteProcessorResponse> {
        change(self, &request.get_ref().name, ProcessorStep::Delete).await
    }

    async fn list_processors(&self, _: Request<v1::ListProcessorsRequest>) -> Answer<v1::ListProcessorsResponse> {
        let session = self.session()?;
        let summary = |status| v1::Processor { partitions: Vec::new(), ..describe(&session, status) };
        let processors = session.processors().await.into_iter().map(summary).collect();
        Ok(Response::new(v1::ListProcessorsResponse { processors }))
    }

    async fn describe_processor(
        &self,
        request: Request<v1::DescribeProcessorRequest>,
    ) -> Answer<v1::DescribeProcessorResponse> {
        let session = self.session()?;
        let status = session.describe_processor(&request.get_ref().name).await;
        respond(status.map(|status| v1::DescribeProcessorResponse { processor: Some(describe(&session, status)) }))
    }
}

async fn change<T: Default>(service: &Service, name: &str, step: ProcessorStep) -> Answer<T> {
    respond(service.session()?.change_processor(name, step).await.map(|()| T::default()))
}

pub fn fields(spec: Option<v1::ProcessorSpec>) -> ProcessorFields {
    let v1::ProcessorSpec { source, target, dead_letter, filter, map, key, tombstones } = spec.unwrap_or_default();
    ProcessorFields { source, target, dead_letter, expressions: Expressions { filter, map, key }, tombstones }
}

fn describe(session: &Session, status: ProcessorStatus) -> v1::Processor {
    let lag = status.lag();
    let ProcessorStatus { processor, hides_expressions, obstacle, partitions, .. } = status;
    let known = || partitions.iter().filter_map(|(partition, standing)| Some((partition, standing.as_ref()?)));
    let mut total = RecordCounts::default();
    known().for_each(|(_, standing)| total.add(standing.counts.clone()));
    let RecordCounts { written, filtered, dead_lettered, missed, .. } = total;

    let paused = known().filter_map(|(partition, standing)| match &standing.hold {
        Some(Hold::Paused(fault)) => Some((partition, fault)),
        _ => None,
    });
    let paused = paused.max_by_key(|(_, fault)| fault.time_ms);
    let buried = known().filter_map(|(partition, standing)| Some((partition, standing.counts.last_fault.as_ref()?)));
    let last_error = paused.or_else(|| buried.max_by_key(|(_, fault)| fault.time_ms));
    let (state, reason) = match (obstacle, paused) {
        (obstacle, _) if processor.is_paused => (ProcessorState::Paused, obstacle),
        (Some(obstacle), _) => (ProcessorState::Stopped, Some(obstacle)),
        (None, Some((partition, fault))) => {
            (ProcessorState::Blocked, Some(format!("{partition} is paused at {fault}")))
        }
        (None, None) => (ProcessorState::Running, None),
    };
    v1::Processor {
        name: processor.name.relative_to(session.home()).to_owned(),
        full_name: processor.name.full().to_owned(),
        spec: Some(spec(session, &processor.spec)),
        owner: processor.spec.owner.to_string(),
        revision: processor.revision,
        state: state.into(),
        reason,
        lag,
        counts: lag.is_some().then_some(v1::ProcessorCounts { written, filtered, dead_lettered, missed }),
        last_error: last_error.map(|(partition, fault)| error(session, partition, fault)),
        partitions: partitions.iter().map(|(it, standing)| partition(session, it, standing.as_ref())).collect(),
        expressions_hidden: hides_expressions,
    }
}

fn spec(session: &Session, spec: &Spec) -> v1::ProcessorSpec {
    let (name, Expressions { filter, map, key }) =
        (|topic| session.name_of(topic).to_owned(), spec.expressions.clone());
    let (source, target) = (Some(name(&spec.source)), Some(name(&spec.target)));
    let tombstones = spec.tombstones.map(|it| it.name().to_owned());
    v1::ProcessorSpec { source, target, dead_letter: spec.dead_letter.as_ref().map(name), filter, map, key, tombstones }
}

fn error(session: &Session, partition: &Partition, fault: &Fault) -> v1::ProcessorError {
    v1::ProcessorError {
        topic: session.name_of(&partition.topic().name).to_owned(),
        partition: partition.number(),
        offset: fault.offset.0,
        cause: fault.cause.clone(),
        timestamp_ms: fault.time_ms,
    }
}

fn partition(session: &Session, partition: &Partition, standing: Option<&Standing>) -> v1::ProcessorPartition {
    let hold = |hold| match hold {
        Hold::Paused(fault) => processor_partition::Hold::Paused(fault.cause),
        Hold::Waiting(why) => processor_partition::Hold::Waiting(why),
    };
    v1::ProcessorPartition {
        topic: session.name_of(&partition.topic().name).to_owned(),
        partition: partition.number(),
        node: standing.and(session.leadership(partition)).map(|leader| leader.node.0),
        position: standing.map(|it| it.position.0),
        end_offset: standing.map(|it| it.end.0),
        hold: standing.and_then(|it| it.hold.clone()).map(hold),
    }
}
