//! Parsing an expression, and saying where it is wrong.

use std::thread;

use cel::{
    IdedExpr,
    common::ast::{Expr, LiteralValue},
};
use flotilla_base::{ErrorKind, Result, limits::MAX_EXPRESSION_DEPTH, one_line};

use crate::{
    environment::ENVIRONMENT,
    rewrite::{Fault, Needs, rewrite},
};

/// The parser takes many frames for each level of nesting.
const PARSER_STACK_BYTES: usize = 64 << 20;

/// The line and column, from 1, and what is wrong there.
type Located = ((usize, usize), String);

pub fn compile(role: &str, text: &str, needs: &mut Needs) -> Result<IdedExpr> {
    let parsed = thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES);
        let parser = parser.spawn_scoped(scope, || parse(role, text, needs));
        let parser = parser.map_err(|cause| ErrorKind::Unavailable.with(format!("no thread is free: {cause}")));
        parser.map(|it| it.join().unwrap_or_else(|_| Err(((1, 1), "the parser gave up on it".into()))))
    })?;
    parsed.map_err(|((line, column), why)| {
        let why = one_line(&why);
        ErrorKind::InvalidRequest.with(format!("the {role} is not valid at line {line}, column {column}: {why}"))
    })
}

fn parse(role: &str, text: &str, needs: &mut Needs) -> Result<IdedExpr, Located> {
    let parser = ENVIRONMENT.parser().max_recursion_depth(MAX_EXPRESSION_DEPTH as u16).error_recovery_limit(1);
    let (mut tree, source) = parser.parse_with_source_info(text).map_err(|refused| {
        let first = refused.errors.iter().find(|it| it.pos.0 > 0).or(refused.errors.first());
        let from_one = |number: isize| number.max(1) as usize;
        first.map_or(((1, 1), refused.to_string()), |it| ((from_one(it.pos.0), from_one(it.pos.1)), it.msg.clone()))
    })?;
    let is_no_verdict = match &tree.expr {
        Expr::Literal(literal) => !matches!(literal, LiteralValue::Boolean(_)),
        other => matches!(other, Expr::Map(_) | Expr::List(_)),
    };
    if role == "filter" && is_no_verdict {
        return Err(((1, 1), "it must give true or false".into()));
    }
    let spelling = |id| source.offset_for(id).and_then(|(first, last)| text.get(first as usize..=last as usize));
    match rewrite(&mut tree, &spelling, needs) {
        Ok(()) => Ok(tree),
        Err(Fault { id, why }) => Err((position(text, source.offset_for(id).map_or(0, |it| it.0 as usize)), why)),
    }
}

fn position(text: &str, offset: usize) -> (usize, usize) {
    let before = text.char_indices().take_while(|(at, _)| *at < offset);
    before.fold((1, 1), |(line, column), (_, it)| if it == '\n' { (line + 1, 1) } else { (line, column + 1) })
}
