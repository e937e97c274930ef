//! Simulated threads. Each is a coroutine with a stack of its own, which a task of its process resumes.
//!
//! So the storage's writer, its pool and its maintenance run unchanged, and wait in simulated time.

use std::{
    cell::{Cell, RefCell},
    future,
    pin::Pin,
    ptr,
    task::{Context, Poll, Waker},
};

use corosensei::{Coroutine, CoroutineResult, Yielder, stack::DefaultStack};
use tokio::{task, time};

use super::{chance, roll_ms};

const STACK_BYTES: usize = 2 << 20;
/// How often a thread starts late, as one does on a busy machine.
const LATE_STARTS: f64 = 0.1;

/// What a running thread needs in order to wait.
struct Running<'a> {
    yielder: &'a Yielder<(), ()>,
    waker: Waker,
}

thread_local! {
    /// Null outside every simulated thread.
    static RUNNING: Cell<*const Running<'static>> = const { Cell::new(ptr::null()) };
    static SPARE_STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

/// If its process is halted, the thread is unwound where it waits.
pub fn spawn(work: Box<dyn FnOnce() + Send>) {
    task::spawn_local(async move {
        if chance(LATE_STARTS) {
            time::sleep(roll_ms(1..10)).await;
        }
        let waker = future::poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        let stack = SPARE_STACKS.with_borrow_mut(Vec::pop).unwrap_or_else(|| DefaultStack::new(STACK_BYTES).unwrap());
        let mut thread = Coroutine::with_stack(stack, |yielder, ()| {
            let running = Running { yielder, waker };
            RUNNING.set(ptr::from_ref(&running).cast());
            work();
        });
        future::poll_fn(|_| {
            let result = thread.resume(());
            RUNNING.set(ptr::null());
            if result == CoroutineResult::Return(()) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        SPARE_STACKS.with_borrow_mut(|spare| spare.push(thread.into_stack()));
    });
}

/// A task may call it too, if the future is ready at once.
pub fn block_on(mut future: Pin<&mut dyn Future<Output = ()>>) {
    let own = RUNNING.get();
    // SAFETY: a pointer that is not null leads up the stack of the thread that is running, and so outlives this call.
    #[allow(unsafe_code, reason = "the yielder cannot be passed down through the product's own frames")]
    let running = unsafe { own.as_ref() };
    let mut context = Context::from_waker(running.map_or(Waker::noop(), |running| &running.waker));
    while future.as_mut().poll(&mut context).is_pending() {
        running.expect("an async task has blocked its thread").yielder.suspend(());
        RUNNING.set(own);
    }
}
