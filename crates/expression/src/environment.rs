//! CEL's own functions, and what ours have in common.

use std::sync::{Arc, LazyLock};

use cel::{Env, ExecutionError, FunctionContext, common::value::CowVal, extensions};

pub static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    extensions::strings(&mut environment).expect("the standard library has none of these names");
    Arc::new(environment)
});

pub type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub fn mismatch(call: &FunctionContext<'_, '_>) -> ExecutionError {
    ExecutionError::no_such_overload(&call.name[1..], call.args.iter().map(|it| it.get_type().name().into()).collect())
}
