//! TCP between the machines. A connection keeps its bytes in order and loses none, but each has delays of its own.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet, VecDeque},
    future,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, ErrorKind, IoSlice},
    net::{Ipv4Addr, SocketAddr},
    pin::Pin,
    task::{Context, Poll, Waker},
    time::Duration,
};

use bytes::{Buf, Bytes};
use flotilla_host::simulation::{Arrivals, Socket};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::mpsc,
};

use super::{Condition, Machine, chance, find, here, is_halted, now, roll};

/// What a sender may have written that its receiver has not read.
const WINDOW_BYTES: usize = 256 << 10;

/// One end of a connection. The ends are numbered in pairs, and the one that dialed is even.
type EndId = usize;
type Port = mpsc::UnboundedSender<(Box<dyn Socket>, SocketAddr)>;

enum Packet {
    Dial(SocketAddr),
    Accept,
    Data(Bytes),
    /// The sender writes no more.
    Shutdown,
    /// It reads no more either.
    Close,
}

#[derive(Default)]
struct End {
    machine: Machine,
    /// On their way to this end, each with the time from which it may arrive.
    in_flight: VecDeque<(Duration, Packet)>,
    unread: VecDeque<Bytes>,
    /// In both of those.
    bytes: usize,
    is_accepted: bool,
    is_peer_shut_down: bool,
    is_peer_closed: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

#[derive(Default)]
struct Network {
    ends: Vec<End>,
    /// The ends that have packets on their way to them.
    awaiting: BTreeSet<EndId>,
    ports: BTreeMap<SocketAddr, Port>,
    digest: DefaultHasher,
}

thread_local! {
    static NETWORK: RefCell<Network> = RefCell::default();
    static MAX_LATENCY: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

pub fn address(machine: Machine, port: u16) -> SocketAddr {
    (Ipv4Addr::new(127, 0, 1, machine as u8), port).into()
}

fn machine_at(address: SocketAddr) -> Machine {
    let SocketAddr::V4(address) = address else { panic!("no machine has the address {address}") };
    address.ip().octets()[3].into()
}

pub(super) fn set_latency(max: Duration) {
    MAX_LATENCY.set(max);
}

/// Of every byte that has been sent, and when.
pub fn traffic_digest() -> u64 {
    NETWORK.with_borrow(|network| network.digest.finish())
}

pub(super) fn listen(address: SocketAddr) -> Arrivals {
    let (port, arrivals) = mpsc::unbounded_channel();
    NETWORK.with_borrow_mut(|network| network.ports.insert(address, port));
    arrivals
}

pub(super) async fn connect(address: SocketAddr) -> io::Result<Box<dyn Socket>> {
    let stream = NETWORK.with_borrow_mut(|network| {
        let id = network.ends.len();
        network.ends.extend([here(), machine_at(address)].map(|machine| End { machine, ..End::default() }));
        network.send(id, Packet::Dial(address));
        Stream(id)
    });
    let answer = |context: &mut Context| {
        NETWORK.with_borrow_mut(|network| match &mut network.ends[stream.0] {
            End { is_accepted: true, .. } => Poll::Ready(Ok(())),
            End { is_peer_closed: true, .. } => Poll::Ready(Err(io::Error::from(ErrorKind::ConnectionRefused))),
            end => wait(&mut end.reader, context),
        })
    };
    future::poll_fn(answer).await?;
    Ok(Box::new(stream))
}

/// Breaks some of a machine's connections, as a firewall that forgets them does. What was on its way is lost.
pub fn reset_connections(machine: Machine, share: f64) {
    NETWORK.with_borrow_mut(|network| {
        for pair in network.ends.chunks_mut(2) {
            if pair.iter().any(|end| end.machine == machine)
                && pair.iter().all(|end| !end.is_peer_closed)
                && chance(share)
            {
                for end in pair {
                    end.in_flight.clear();
                    end.receive(Packet::Close);
                }
            }
        }
    });
}

pub(super) fn deliver() {
    for (id, address) in NETWORK.with_borrow_mut(Network::deliver) {
        let (port, from) = NETWORK.with_borrow(|it| (it.ports.get(&address).cloned(), it.ends[id ^ 1].machine));
        // Dropping it refuses the connection.
        let stream = Stream(id);
        if let Some(port) = port.filter(|port| !port.is_closed()) {
            NETWORK.with_borrow_mut(|network| network.send(id, Packet::Accept));
            let _ = port.send((Box::new(stream), self::address(from, id as u16)));
        }
    }
}

impl Network {
    fn send(&mut self, from: EndId, packet: Packet) {
        let link = (self.ends[from].machine, self.ends[from ^ 1].machine);
        let lag =
            find(|it| if let Condition::Lag(from, to, lag) = it { ((from, to) == link).then_some(lag) } else { None });
        let delay = lag.unwrap_or_default() + roll(Duration::ZERO..=MAX_LATENCY.get());
        self.ends[from ^ 1].in_flight.push_back((now() + delay, packet));
        self.awaiting.insert(from ^ 1);
    }

    /// Returns the ends that have just been dialed.
    fn deliver(&mut self) -> Vec<(EndId, SocketAddr)> {
        let (ends, mut dialed) = (&mut self.ends, Vec::new());
        self.awaiting.retain(|&id| {
            let (from, end) = (ends[id ^ 1].machine, &mut ends[id]);
            if is_blocked(from, end.machine) {
                return true;
            }
            while end.in_flight.front().is_some_and(|(due, _)| *due <= now()) {
                match end.in_flight.pop_front().unwrap().1 {
                    Packet::Dial(address) => dialed.push((id, address)),
                    packet => end.receive(packet),
                }
            }
            !end.in_flight.is_empty()
        });
        dialed
    }
}

fn is_blocked(from: Machine, to: Machine) -> bool {
    let blocks = [Condition::Cut(from, to), Condition::Dark(from), Condition::Dark(to)];
    find(|it| blocks.contains(&it).then_some(())).is_some()
}

impl End {
    fn receive(&mut self, packet: Packet) {
        match packet {
            Packet::Dial(_) | Packet::Accept => self.is_accepted = true,
            Packet::Data(bytes) => self.unread.push_back(bytes),
            Packet::Shutdown => self.is_peer_shut_down = true,
            Packet::Close => {
                (self.is_peer_shut_down, self.is_peer_closed) = (true, true);
                wake(&mut self.writer);
            }
        }
        wake(&mut self.reader);
    }
}

struct Stream(EndId);

impl Socket for Stream {}

impl AsyncRead for Stream {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        NETWORK.with_borrow_mut(|network| {
            let end = &mut network.ends[self.0];
            if end.unread.is_empty() && !end.is_peer_shut_down {
                return wait(&mut end.reader, context);
            }
            while let Some(bytes) = end.unread.front_mut().filter(|_| into.remaining() > 0) {
                let length = bytes.len().min(into.remaining());
                into.put_slice(&bytes[..length]);
                bytes.advance(length);
                end.bytes -= length;
                if bytes.is_empty() {
                    end.unread.pop_front();
                }
            }
            wake(&mut network.ends[self.0 ^ 1].writer);
            Poll::Ready(Ok(()))
        })
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        NETWORK.with_borrow_mut(|network| {
            if network.ends[self.0].is_peer_closed {
                return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
            }
            let room = WINDOW_BYTES - network.ends[self.0 ^ 1].bytes;
            if room == 0 || is_halted(here()) {
                return wait(&mut network.ends[self.0].writer, context);
            }
            let mut bytes = Vec::new();
            pieces.iter().for_each(|piece| bytes.extend_from_slice(&piece[..piece.len().min(room - bytes.len())]));
            let length = bytes.len();
            (now(), self.0, &bytes).hash(&mut network.digest);
            network.ends[self.0 ^ 1].bytes += length;
            if length > 0 {
                network.send(self.0, Packet::Data(bytes.into()));
            }
            Poll::Ready(Ok(length))
        })
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        NETWORK.with_borrow_mut(|network| network.send(self.0, Packet::Shutdown));
        Poll::Ready(Ok(()))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        NETWORK.with_borrow_mut(|network| {
            network.send(self.0, Packet::Close);
            let end = &mut network.ends[self.0];
            (end.reader, end.writer) = (None, None);
        });
    }
}

fn wait<T>(slot: &mut Option<Waker>, context: &Context) -> Poll<T> {
    *slot = Some(context.waker().clone());
    Poll::Pending
}

fn wake(slot: &mut Option<Waker>) {
    slot.take().into_iter().for_each(Waker::wake);
}
