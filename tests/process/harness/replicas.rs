//! Seeing what one replica holds. Only a leader serves reads, so it has to be made the leader first.

use flotilla_proto::v1::StoredRecord;

use super::Cluster;

impl Cluster {
    /// Partition 0, as this node has it on its own disk. The node must be the leader.
    pub async fn copy_on(&self, id: u32, topic: &str) -> Vec<StoredRecord> {
        let grpc = self.grpc(id);
        let (mut offset, end) = grpc.offsets(topic).await.unwrap();
        let mut records = Vec::new();
        while offset < end {
            let fetched = grpc.fetch(topic, 0, offset).await.unwrap();
            assert!(!fetched.forwarded, "node {id} does not lead {topic}");
            assert!(fetched.next_offset > offset, "the fetch at {offset} made no progress");
            offset = fetched.next_offset;
            records.extend(fetched.records);
        }
        records
    }

    /// Makes a follower the leader of a topic that has one partition on three nodes.
    ///
    /// It appends a record that the other follower misses, so that one cannot win. The preferred leader is left dead.
    pub async fn force_election_of(&mut self, winner: u32, topic: &str) {
        self.restart_all().await;
        let replicas = self.wait_settled(topic).await.partitions.remove(0).replicas;
        let (preferred, rival) = (replicas[0], if replicas[1] == winner { replicas[2] } else { replicas[1] });
        self.kill(rival);
        self.grpc(preferred).append(topic, "missed by the rival").await.unwrap();
        self.kill(preferred);
        self.restart(rival).await;
        assert_eq!(self.wait_settled(topic).await.partitions[0].leader, Some(winner));
    }
}
