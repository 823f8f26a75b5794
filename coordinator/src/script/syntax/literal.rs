//! The values of expressions that need no running.

use oxc_ast::ast::{BinaryOperator, Expression, ObjectPropertyKind, PropertyKind, UnaryOperator};
use oxc_span::{GetSpan, Span};
use serde_json::{Map, Value};

const MAX_DEPTH: usize = 64;

/// A string, a template without substitutions, or a sum of those.
pub(super) fn string(expression: &Expression) -> Option<String> {
    match expression.without_parentheses() {
        Expression::StringLiteral(literal) => Some(well_formed(&literal.value, literal.lone_surrogates)),
        Expression::TemplateLiteral(template) => match template.quasis.as_slice() {
            [only] => Some(well_formed(only.value.cooked.as_ref()?, only.lone_surrogates)),
            _ => None,
        },
        Expression::BinaryExpression(sum) if sum.operator == BinaryOperator::Addition => {
            Some(string(&sum.left)? + &string(&sum.right)?)
        }
        _ => None,
    }
}

/// In a string with lone surrogates, oxc follows each U+FFFD with the four hex digits of what it stands for.
fn well_formed(text: &str, lone_surrogates: bool) -> String {
    if !lone_surrogates {
        return text.to_owned();
    }
    let pieces = text.split('\u{fffd}').enumerate().map(|(index, piece)| &piece[if index == 0 { 0 } else { 4 }..]);
    pieces.collect::<Vec<_>>().join("\u{fffd}")
}

/// The expression that an object literal gives to `key`.
pub(super) fn property<'e, 'a>(object: &'e Expression<'a>, key: &str) -> Option<&'e Expression<'a>> {
    let Expression::ObjectExpression(object) = object.without_parentheses() else { return None };
    let mut properties = object.properties.iter().rev().filter_map(ObjectPropertyKind::as_property);
    properties.find(|it| it.key.is_specific_static_name(key)).map(|it| &it.value)
}

/// The JSON that a literal stands for, or else the part of it that is not literal.
pub(super) fn json(expression: &Expression, depth: usize) -> Result<Value, Span> {
    match expression.without_parentheses() {
        _ if depth > MAX_DEPTH => Err(expression.span()),
        Expression::NullLiteral(_) => Ok(Value::Null),
        Expression::BooleanLiteral(literal) => Ok(literal.value.into()),
        Expression::NumericLiteral(literal) => Ok(number(literal.value)),
        Expression::UnaryExpression(unary) => match (unary.operator, &unary.argument) {
            (UnaryOperator::UnaryNegation, Expression::NumericLiteral(literal)) => Ok(number(-literal.value)),
            _ => Err(unary.span),
        },
        Expression::ArrayExpression(array) => {
            array.elements.iter().map(|item| json(item.as_expression().ok_or(item.span())?, depth + 1)).collect()
        }
        Expression::ObjectExpression(object) => {
            let mut map = Map::new();
            for entry in &object.properties {
                let plain = entry.as_property().filter(|it| it.kind == PropertyKind::Init && !it.computed);
                let plain = plain.ok_or(entry.span())?;
                let key = plain.key.static_name().filter(|key| key != "__proto__").ok_or(plain.key.span())?;
                map.insert(key.into_owned(), json(&plain.value, depth + 1)?);
            }
            Ok(map.into())
        }
        other => string(other).map(Value::String).ok_or(other.span()),
    }
}

fn number(value: f64) -> Value {
    if value as i64 as f64 == value { (value as i64).into() } else { value.into() }
}
