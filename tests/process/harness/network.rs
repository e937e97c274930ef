//! A proxy on every link between two nodes.
//!
//! A blocked direction holds its bytes back and closes nothing, as a network that drops packets does. So the nodes must
//! notice by themselves, and a connection that they kept carries on when the block is lifted.

use std::{
    collections::BTreeSet,
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep_until},
};

use super::Addresses;

/// Each is what one read has returned.
const CHUNKS_ON_A_WIRE: usize = 128;

/// From one node to another.
type Direction = (u32, u32);

pub struct Network {
    wires: Arc<Wires>,
    _links: JoinSet<()>,
}

#[derive(Default)]
struct Wires {
    blocked: watch::Sender<BTreeSet<Direction>>,
    /// Of every link, each way.
    lag_ms: AtomicU64,
    carried_bytes: AtomicU64,
}

impl Network {
    pub async fn between(nodes: &[u32], addresses: &Addresses) -> Self {
        let (wires, mut links) = (Arc::<Wires>::default(), JoinSet::new());
        for &from in nodes {
            for &to in nodes.iter().filter(|&&to| to != from) {
                let listener = TcpListener::bind(addresses.link(from, to)).await.unwrap();
                links.spawn(wires.clone().serve(listener, (from, to), addresses.peer(to)));
            }
        }
        Self { wires, _links: links }
    }

    /// Holds back what one node sends to another, whichever of them made the connection.
    pub fn block(&self, from: u32, to: u32) {
        self.wires.blocked.send_modify(|blocked| blocked.extend([(from, to)]));
    }

    pub fn set_round_trip(&self, round_trip: Duration) {
        self.wires.lag_ms.store(round_trip.as_millis() as u64 / 2, Ordering::Relaxed);
    }

    pub fn heal(&self) {
        self.set_round_trip(Duration::ZERO);
        self.wires.blocked.send_modify(BTreeSet::clear);
    }

    pub fn carried_bytes(&self) -> u64 {
        self.wires.carried_bytes.load(Ordering::Relaxed)
    }
}

impl Wires {
    async fn serve(self: Arc<Self>, listener: TcpListener, direction: Direction, target: SocketAddr) {
        let mut connections = JoinSet::new();
        while let Ok((caller, _)) = listener.accept().await {
            connections.spawn(self.clone().connect(caller, direction, target));
            while connections.try_join_next().is_some() {}
        }
    }

    async fn connect(
        self: Arc<Self>,
        mut caller: TcpStream,
        (from, to): Direction,
        target: SocketAddr,
    ) -> io::Result<()> {
        self.wait_until_open((from, to)).await;
        let mut callee = TcpStream::connect(target).await?;
        caller.set_nodelay(true)?;
        callee.set_nodelay(true)?;
        let ((from_caller, to_caller), (from_callee, to_callee)) = (caller.split(), callee.split());
        tokio::try_join!(
            self.carry(from_caller, to_callee, (from, to)),
            self.carry(from_callee, to_caller, (to, from))
        )?;
        Ok(())
    }

    async fn carry(&self, mut source: ReadHalf<'_>, mut sink: WriteHalf<'_>, direction: Direction) -> io::Result<()> {
        let (wire, mut arrivals) = mpsc::channel(CHUNKS_ON_A_WIRE);
        let reading = async {
            let mut buffer = vec![0; 64 << 10];
            loop {
                let chunk = source.read(&mut buffer).await.map(|length| buffer[..length].to_vec());
                let lag = Duration::from_millis(self.lag_ms.load(Ordering::Relaxed));
                let _ = wire.send((chunk, (!lag.is_zero()).then(|| Instant::now() + lag))).await;
            }
        };
        let delivering = async {
            while let Some((chunk, due)) = arrivals.recv().await {
                if let Some(due) = due {
                    sleep_until(due).await;
                }
                // The news that a connection has closed does not cross a cut link either.
                self.wait_until_open(direction).await;
                match chunk? {
                    chunk if chunk.is_empty() => break,
                    chunk => {
                        sink.write_all(&chunk).await?;
                        self.carried_bytes.fetch_add(chunk.len() as u64, Ordering::Relaxed);
                    }
                }
            }
            sink.shutdown().await
        };
        tokio::select! {
            biased;
            delivered = delivering => delivered,
            () = reading => unreachable!("it reads until the end has been delivered"),
        }
    }

    async fn wait_until_open(&self, direction: Direction) {
        let mut blocked = self.blocked.subscribe();
        blocked.wait_for(|blocked| !blocked.contains(&direction)).await.expect("the sender is in `self`");
    }
}
