//! Checks the names in a syntax tree, and makes the tree pay for its work.
//!
//! Every value comes from a literal or a variable. A variable is paid for by its size each time that it is read, and a
//! loop pays for the size of its body before its first turn. What is left costs in proportion to what was paid for,
//! apart from the few functions that pay for themselves.

use std::mem;

use bigdecimal::BigDecimal;
use cel::{
    IdedExpr,
    common::ast::{
        CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue,
        operators::{IN, INDEX, NOT_STRICTLY_FALSE},
    },
};
use flotilla_base::limits::{MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_PATTERNS};
use regex::RegexBuilder;

use crate::{
    budget::BYTES_PER_STEP,
    functions::{DECIMAL, LOOP, Pattern, READ, STANDARD, is_replaced},
    input::{PRESENCE, VALUE, VARIABLES},
    number::DOUBLE_DIGITS,
    operators::EQUALITIES,
};

const TYPES: [&str; 10] = ["bool", "int", "uint", "double", "string", "bytes", "list", "map", "null_type", "type"];
/// Where `map`, `filter`, `all` and `exists` gather their result.
const ACCUMULATOR: &str = "@result";
/// The sizes that a compiled pattern may have, and what each costs for a byte of text.
const PATTERN_CLASSES: [(usize, usize); 3] = [(16 << 10, 1), (128 << 10, 8), (1 << 20, 64)];

/// What is wrong, and at which node.
pub struct Fault {
    pub id: u64,
    pub why: String,
}

/// What a processor's expressions need between them.
#[derive(Default)]
pub struct Needs {
    pub patterns: Vec<Pattern>,
    pub reads_value: bool,
}

/// Gives the text of the token that a node was made from.
pub type Spelling<'a> = &'a dyn Fn(u64) -> Option<&'a str>;

pub fn rewrite<'a>(tree: &mut IdedExpr, spelling: Spelling<'a>, needs: &'a mut Needs) -> Result<(), Fault> {
    Rewriter { needs, spelling, locals: Vec::new(), steps: 0 }.value(tree, 0)
}

struct Rewriter<'a> {
    needs: &'a mut Needs,
    spelling: Spelling<'a>,
    /// The variables of the loops around the node in hand.
    locals: Vec<String>,
    /// The size of what has been visited.
    steps: usize,
}

impl Rewriter<'_> {
    fn value(&mut self, node: &mut IdedExpr, depth: usize) -> Result<(), Fault> {
        if self.visit(node, depth)? {
            wrap(node, READ, None);
        }
        Ok(())
    }

    /// Returns whether the node is a path into the record. Following one copies nothing, so only its end is paid for.
    fn visit(&mut self, node: &mut IdedExpr, depth: usize) -> Result<bool, Fault> {
        let (id, depth) = (node.id, depth + 1);
        let refuse = |why: String| Err(Fault { id, why });
        if depth > MAX_EXPRESSION_DEPTH {
            return refuse(format!("it nests deeper than {MAX_EXPRESSION_DEPTH} levels"));
        }
        self.steps += 1;
        match &mut node.expr {
            Expr::Ident(name) if self.locals.contains(name) => wrap(node, READ, None),
            Expr::Ident(name) if VARIABLES.contains(&name.as_str()) || name == PRESENCE => {
                self.needs.reads_value |= name == VALUE || name == PRESENCE;
                return Ok(true);
            }
            Expr::Ident(name) if name == ACCUMULATOR || TYPES.contains(&name.as_str()) => {}
            Expr::Ident(name) => return refuse(format!("there is no {name}: use value, key, headers or timestamp")),
            Expr::Select(select) => {
                self.steps += select.field.len() / BYTES_PER_STEP;
                return self.visit(&mut select.operand, depth);
            }
            Expr::Call(CallExpr { func_name, args, .. }) if func_name == INDEX && args.len() == 2 => {
                self.value(&mut args[1], depth)?;
                return self.visit(&mut args[0], depth);
            }
            Expr::Call(call) => self.call(call, id, depth)?,
            Expr::Comprehension(it) if it.accu_var == ACCUMULATOR => self.comprehension(it, depth)?,
            Expr::List(list) => list.elements.iter_mut().try_for_each(|item| self.value(item, depth))?,
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.value(&mut entry.key, depth)?;
                        self.value(&mut entry.value, depth)?;
                    }
                }
            }
            Expr::Literal(LiteralValue::String(text)) => self.steps += text.len() / BYTES_PER_STEP,
            Expr::Literal(LiteralValue::Bytes(bytes)) => self.steps += bytes.inner().len() / BYTES_PER_STEP,
            Expr::Literal(LiteralValue::Double(rounded)) => {
                if let Some(digits) = self.long_literal(id, *rounded.inner()) {
                    self.steps += digits.len() / BYTES_PER_STEP;
                    node.expr = Expr::Literal(LiteralValue::String(digits.into()));
                    wrap(node, DECIMAL, None);
                }
            }
            Expr::Literal(_) => {}
            Expr::Struct(_) => return refuse(r#"there are no message types: write a map, like {"id": 1}"#.into()),
            Expr::Comprehension(_) | Expr::Unspecified => return refuse("this form is not supported".into()),
        }
        Ok(false)
    }

    fn call(&mut self, call: &mut CallExpr, id: u64, depth: usize) -> Result<(), Fault> {
        let name = call.func_name.clone();
        // The interpreter appends to an accumulator in place only while it can recognize the step.
        let gathers = call.args.first().is_some_and(|it| matches!(&it.expr, Expr::Ident(name) if name == ACCUMULATOR));
        let is_operator = !name.contains(char::is_alphabetic) || [IN, NOT_STRICTLY_FALSE].contains(&name.as_str());
        if EQUALITIES.contains(&name.as_str()) {
            self.test_presence(&mut call.args);
        }
        if is_replaced(&name) && !gathers {
            call.func_name.insert(0, '@');
            call.args.splice(..0, call.target.take().map(|target| *target));
            match (name.as_str(), &mut call.args[..]) {
                ("matches", [_, pattern]) => self.pattern(pattern)?,
                ("replace", [_, _, _]) | ("split", [_, _]) | ("join", [_] | [_, _]) => {}
                ("matches" | "replace" | "split" | "join", _) => {
                    return Err(Fault { id, why: format!("{name} has the wrong number of arguments") });
                }
                _ => {}
            }
        } else if !is_operator && !STANDARD.split(' ').any(|known| known == name) {
            return Err(Fault { id, why: format!("there is no function {name}") });
        }
        call.target.as_deref_mut().into_iter().chain(&mut call.args).try_for_each(|it| self.value(it, depth))
    }

    /// Lets `value == null` tell a tombstone from a value that is not JSON.
    fn test_presence(&self, operands: &mut [IdedExpr]) {
        let has_null = operands.iter().any(|it| matches!(it.expr, Expr::Literal(LiteralValue::Null)));
        for operand in operands.iter_mut().filter(|_| has_null) {
            if matches!(&operand.expr, Expr::Ident(name) if name == VALUE && !self.locals.contains(name)) {
                operand.expr = Expr::Ident(PRESENCE.into());
            }
        }
    }

    /// The digits of a literal that the parser may have rounded. Its sign is a token of its own.
    fn long_literal(&self, id: u64, rounded: f64) -> Option<String> {
        let exact: BigDecimal = (self.spelling)(id).filter(|it| it.len() > DOUBLE_DIGITS)?.parse().ok()?;
        Some(if rounded.is_sign_negative() { -exact } else { exact }.to_string())
    }

    fn comprehension(&mut self, it: &mut ComprehensionExpr, depth: usize) -> Result<(), Fault> {
        self.value(&mut it.iter_range, depth)?;
        let before = self.steps;
        self.locals.push(it.iter_var.clone());
        self.value(&mut it.loop_step, depth)?;
        self.locals.pop();
        wrap(&mut it.iter_range, LOOP, Some(self.steps - before));
        Ok(())
    }

    /// Compiles a pattern now, and leaves its number in its place.
    fn pattern(&mut self, node: &mut IdedExpr) -> Result<(), Fault> {
        let fault = |why: String| Fault { id: node.id, why };
        let Expr::Literal(LiteralValue::String(text)) = &node.expr else {
            return Err(fault("the pattern of matches must be written out, as a string".into()));
        };
        if self.needs.patterns.len() == MAX_EXPRESSION_PATTERNS {
            return Err(fault(format!("a processor may have at most {MAX_EXPRESSION_PATTERNS} patterns")));
        }
        let compile = |(bytes, steps_per_byte)| {
            RegexBuilder::new(text.inner()).size_limit(bytes).build().map(|regex| Pattern { regex, steps_per_byte })
        };
        let [small, medium, large] = PATTERN_CLASSES;
        let pattern = compile(small).or_else(|_| compile(medium)).or_else(|_| compile(large)).map_err(|cause| {
            fault(format!("the pattern is wrong: {}", cause.to_string().lines().last().unwrap_or_default()))
        })?;
        *node = number(self.needs.patterns.len());
        self.needs.patterns.push(pattern);
        Ok(())
    }
}

fn wrap(node: &mut IdedExpr, function: &str, steps: Option<usize>) {
    let args = [mem::take(node)].into_iter().chain(steps.map(number)).collect();
    node.expr = Expr::Call(CallExpr { func_name: function.into(), target: None, args });
}

fn number(number: usize) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Int((number as i64).into())) }
}
