//! Takes a peer's call to the part that answers it.

use std::sync::Arc;

use bytes::Bytes;
use flotilla_base::{Error, ErrorKind};
use futures::{
    FutureExt,
    future::{self, BoxFuture},
};

use crate::{
    CallHandler, Undecodable, codec,
    rpc::{Call, decode_call},
};

/// How MessagePack begins a map with one entry, as a call with fields is.
const MAP_OF_ONE: &[u8] = &[0x81];

type Handler = Box<dyn Fn(&[u8]) -> Result<BoxFuture<'static, Bytes>, Undecodable> + Send + Sync>;

/// What a part lists its calls for. The [`Router`] then serves them, and a test pins their bytes.
pub trait Registry {
    fn add<C: Call>(&mut self, part: &Arc<C::Part>);
}

#[derive(Default)]
pub struct Router {
    /// Each with its call's name in encoded form. Calls that share a name, as `Observe`'s do, are tried in turn.
    handlers: Vec<(Bytes, Handler)>,
}

impl Registry for Router {
    fn add<C: Call>(&mut self, part: &Arc<C::Part>) {
        // The parts hold the node, which holds the router.
        let part = Arc::downgrade(part);
        let handler = move |bytes: &[u8]| match part.upgrade() {
            Some(part) => Ok(decode_call::<C>(bytes)?.answer_peer(part)),
            None => Ok(refuse(ErrorKind::Unavailable.with("the node is stopping"))),
        };
        self.handlers.push((codec::to_bytes(&C::NAME), Box::new(handler)));
    }
}

impl Router {
    pub fn into_handler(self) -> CallHandler {
        Box::new(move |call| self.answer(&call))
    }

    fn answer(&self, call: &[u8]) -> BoxFuture<'static, Bytes> {
        let named = call.strip_prefix(MAP_OF_ONE).unwrap_or(call);
        let mut cause = Undecodable("the call is not known".to_owned());
        for (_, handler) in self.handlers.iter().filter(|(name, _)| named.starts_with(name)) {
            match handler(call) {
                Ok(answer) => return answer,
                Err(mismatch) => cause = mismatch,
            }
        }
        refuse(ErrorKind::Internal.with(format!("a forwarded call: {cause}")))
    }
}

fn refuse(error: Error) -> BoxFuture<'static, Bytes> {
    future::ready(codec::to_bytes(&Err::<(), _>(error))).boxed()
}

#[cfg(test)]
mod tests {
    use flotilla_base::Result;
    use serde::{Deserialize, Serialize};

    use super::*;
    use crate::rpc::{Observe, encode_call};

    #[derive(Serialize, Deserialize)]
    struct Get;

    #[derive(Serialize, Deserialize)]
    struct GetPlus(u32);

    impl Call for Get {
        const NAME: &'static str = "Get";
        type Part = u32;
        type Answer = u32;

        async fn answer(self, number: &u32) -> Result<u32> {
            Ok(*number)
        }
    }

    impl Call for GetPlus {
        const NAME: &'static str = "GetPlus";
        type Part = u32;
        type Answer = u32;

        async fn answer(self, number: &u32) -> Result<u32> {
            Ok(number + self.0)
        }
    }

    async fn ask(router: &Router, call: impl Call) -> Result<u32, ErrorKind> {
        codec::from_bytes::<Result<u32>>(&router.answer(&encode_call(call)).await).unwrap().map_err(|error| error.kind)
    }

    #[tokio::test]
    async fn a_call_reaches_its_own_handler_while_its_part_lives() {
        let (mut router, part) = (Router::default(), Arc::new(40));
        router.add::<Get>(&part);
        router.add::<Observe<Get>>(&part);
        router.add::<Observe<GetPlus>>(&part);

        assert_eq!(ask(&router, Get).await, Ok(40));
        assert_eq!(ask(&router, Observe::new(Get)).await, Ok(40));
        assert_eq!(ask(&router, Observe::new(GetPlus(2))).await, Ok(42));
        assert_eq!(ask(&router, GetPlus(2)).await, Err(ErrorKind::Internal));
        drop(part);
        assert_eq!(ask(&router, Get).await, Err(ErrorKind::Unavailable));
    }
}
