//! Checkpoints: what counts as an answer, and what happens when nobody gives one.

use convoke_proto::{ErrorCode, Failure, OpenQuestion, Outcome, Question, QuestionKind};
use serde_json::Value;

/// Turns what a person typed, JSON or plain text, into the JSON that the script gets. The error says what would do.
pub(crate) fn read_answer(question: &Question, typed: &str) -> Result<String, String> {
    let text = Value::from(typed);
    let value = serde_json::from_str(typed).unwrap_or_else(|_| text.clone());
    let word = value.as_str().unwrap_or(typed).trim().to_lowercase();
    match question.kind() {
        QuestionKind::Input => Ok(value.to_string()),
        QuestionKind::Confirm | QuestionKind::Unspecified => match word.as_str() {
            "true" | "yes" | "y" => Ok("true".into()),
            "false" | "no" | "n" => Ok("false".into()),
            _ => Err(format!("{text} does not answer a yes-or-no question. Answer yes or no")),
        },
        QuestionKind::Select => {
            let fitting = |fits: &dyn Fn(&Value) -> bool| -> Vec<&String> {
                question
                    .choices_json
                    .iter()
                    .filter(|json| serde_json::from_str(json).is_ok_and(|it| fits(&it)))
                    .collect()
            };
            let loosely = fitting(&|choice| choice.as_str().is_some_and(|choice| choice.trim().to_lowercase() == word));
            let chosen =
                fitting(&|choice| *choice == value).into_iter().chain(fitting(&|choice| *choice == text)).next();
            chosen.or((loosely.len() == 1).then(|| loosely[0])).cloned().ok_or_else(|| {
                format!("{text} is not one of the choices. Answer with one of {}", question.choices_json.join(", "))
            })
        }
    }
}

pub(super) fn deadline(open: &OpenQuestion) -> Option<u64> {
    Some(open.asked_at_ms.saturating_add(open.question.as_ref()?.timeout_ms?))
}

/// The outcome of a question that nobody will answer, or `None` while somebody still may.
pub(super) fn unanswered(open: &OpenQuestion, headless: bool, now_ms: u64) -> Option<Outcome> {
    let question = open.question.as_ref()?;
    let timed_out = deadline(open).is_some_and(|deadline| now_ms >= deadline);
    if headless && question.abort_when_headless {
        let message =
            format!("nobody is there to answer the checkpoint {:?}, which asks to abort then", question.prompt);
        return Some(Failure::new(ErrorCode::WorkflowAborted, message).into());
    }
    match &question.default_json {
        Some(default) if headless || timed_out => Some(Outcome::json(default)),
        None if timed_out => {
            let message =
                format!("nobody answered the checkpoint {:?} in time, and it has no default", question.prompt);
            Some(Failure::new(ErrorCode::CheckpointTimeout, message).into())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(kind: QuestionKind, choices: &[&str], typed: &str) -> Option<String> {
        let choices_json = choices.iter().map(ToString::to_string).collect();
        read_answer(&Question { kind: kind.into(), choices_json, ..Question::default() }, typed).ok()
    }

    #[test]
    fn a_confirmation_is_yes_or_no_and_nothing_else() {
        for (typed, read) in [
            ("Yes", Some("true")),
            (" n ", Some("false")),
            ("true", Some("true")),
            ("\"no\"", Some("false")),
            ("", None),
            ("1", None),
            ("sure", None),
        ] {
            assert_eq!(answer(QuestionKind::Confirm, &[], typed).as_deref(), read, "{typed}");
        }
    }

    #[test]
    fn a_selection_is_one_of_the_choices() {
        let choices = [r#""Ship""#, r#""1""#, "2", r#""ab""#, r#""AB""#, r#"{"id":7}"#];
        let cases = [
            ("ship", Some(0)),
            ("1", Some(1)),
            ("2", Some(2)),
            ("AB", Some(4)),
            ("Ab", None),
            (r#"{ "id": 7 }"#, Some(5)),
            ("3", None),
        ];
        for (typed, chosen) in cases {
            assert_eq!(
                answer(QuestionKind::Select, &choices, typed).as_deref(),
                chosen.map(|it: usize| choices[it]),
                "{typed}"
            );
        }
    }

    #[test]
    fn an_input_is_json_or_else_text() {
        assert_eq!(answer(QuestionKind::Input, &[], "[1, 2]").unwrap(), "[1,2]");
        assert_eq!(answer(QuestionKind::Input, &[], "say \"hi\"").unwrap(), r#""say \"hi\"""#);
    }
}
