//! Bounded CEL expressions over records: a processor's filter, map and key.
//!
//! - **The same record always gives the same result.** There is no clock, and maps are gone through in order.
//! - **What is only carried is not changed.** A number keeps its digits, and a string its lone surrogates.
//! - **No expression runs for long.** The `cel` crate has no budget, so the syntax tree is rewritten to pay for each
//!   thing that it reads and each turn of a loop, out of a fixed number of steps a record.

mod budget;
mod conversions;
mod cost;
mod environment;
mod functions;
mod input;
mod json;
mod number;
mod operators;
mod output;
mod rewrite;
mod surrogates;
mod syntax;
#[cfg(test)]
mod tests;

use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use cel::{
    Context, ExecutionError, IdedExpr, Value,
    common::{types::CelBool, value::Val},
};
use flotilla_base::{Result, limits::MAX_EXPRESSION_STEPS, one_line};
use flotilla_metadata::processor::Expressions;
use flotilla_record::Record;

pub use self::json::is_json;
use self::{
    input::{VALUE, Variables},
    rewrite::Needs,
};

/// Why a record has no result, in one short line.
pub type Failure = String;

/// A processor's expressions, ready to run.
pub struct Program {
    functions: Context<'static, 'static>,
    filter: Option<IdedExpr>,
    map: Option<IdedExpr>,
    key: Option<IdedExpr>,
    /// The map is just `value`.
    is_identity: bool,
    reads_value: bool,
}

impl Program {
    /// A refusal names the expression, and the line and column of the fault. This blocks.
    pub fn compile(expressions: &Expressions) -> Result<Self> {
        expressions.check()?;
        let mut needs = Needs::default();
        let [filter, map, key] =
            expressions.named().map(|(role, text)| text.map(|it| syntax::compile(role, it, &mut needs)).transpose());
        Ok(Self {
            filter: filter?,
            map: map?,
            key: key?,
            is_identity: expressions.map.as_deref().map(str::trim) == Some(VALUE),
            reads_value: needs.reads_value,
            functions: functions::context(needs.patterns),
        })
    }

    /// Whether any expression names the value. If none does, there is no need to decode it.
    pub fn reads_value(&self) -> bool {
        self.reads_value
    }

    /// Whether an output has the very bytes of its input as its value. Otherwise it has JSON.
    pub fn keeps_value(&self) -> bool {
        self.map.is_none() || self.is_identity
    }

    /// What becomes of a record that no model decodes: `None` if the filter leaves it out.
    ///
    /// A tombstone stays one, and passes a filter that cannot be worked out without a value.
    pub fn apply(&self, record: &Record) -> Result<Option<Record>, Failure> {
        self.apply_decoded(record, Ok(record.value.as_deref().unwrap_or_default()))
    }

    /// The same, given the value as JSON, or else the failure of any expression that reads it.
    pub fn apply_decoded(&self, record: &Record, json: Result<&[u8], &Failure>) -> Result<Option<Record>, Failure> {
        let json = if record.value.is_some() { json } else { Ok(&b"null"[..]) };
        let applied = catch_unwind(AssertUnwindSafe(|| self.run(record, json)));
        applied.unwrap_or_else(|_| Err("an expression cannot be worked out for this record".into()))
    }

    fn run(&self, record: &Record, json: Result<&[u8], &Failure>) -> Result<Option<Record>, Failure> {
        let variables = Variables::of(record, json);
        let mut scope = self.functions.new_inner_scope();
        scope.set_variable_resolver(&variables);
        budget::refill();
        if let Some(filter) = &self.filter {
            match evaluate("filter", filter, &scope, &variables, verdict) {
                Ok(false) => return Ok(None),
                Err(failure) if record.value.is_some() => return Err(failure),
                _ => {}
            }
        }
        let value = match (&self.map, &record.value) {
            (Some(map), Some(_)) if !self.is_identity => {
                let take = |result: &dyn Val| output::json(result, variables.surrogates());
                Some(Bytes::from(evaluate("map", map, &scope, &variables, take)?))
            }
            // What a model cannot show as JSON may still go to a topic that takes its bytes.
            (Some(_), value) if json.is_ok() => variables.value().map(|_| value.clone())?,
            (_, value) => value.clone(),
        };
        let key = match &self.key {
            Some(key) => {
                let take = |result: &dyn Val| output::key(result, variables.surrogates());
                evaluate("key", key, &scope, &variables, take)?.map(Bytes::from)
            }
            None => record.key.clone(),
        };
        Ok(Some(Record { key, value, headers: record.headers.clone(), timestamp_ms: record.timestamp_ms }))
    }
}

fn evaluate<T>(
    role: &str,
    expression: &IdedExpr,
    scope: &Context<'_, '_>,
    variables: &Variables<'_>,
    take: impl FnOnce(&dyn Val) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let result = Value::resolve_val(expression, scope);
    // `||` and `exists` pass over errors, that of the budget too.
    if budget::is_overdrawn() {
        return Err(format!("{role}: it takes over {MAX_EXPRESSION_STEPS} steps for this record"));
    }
    // Every name has been checked, so only a value that cannot be read is undeclared.
    if let Err(ExecutionError::UndeclaredReference(_)) = result {
        variables.value()?;
    }
    let taken = result.map_err(explain).and_then(|result| take(result.as_ref()));
    taken.map_err(|cause| one_line(&format!("{role}: {cause}")))
}

fn verdict(result: &dyn Val) -> Result<bool, Failure> {
    let verdict = result.downcast_ref::<CelBool>().map(|it| *it.inner());
    verdict.ok_or_else(|| format!("it gave {}, and must give true or false", result.get_type().name()))
}

fn explain(error: ExecutionError) -> Failure {
    match error {
        ExecutionError::NoSuchKey(key) => {
            format!("there is no field {}; has() tests for one", flotilla_base::quoted(&key))
        }
        other => other.to_string(),
    }
}
