//! Limits such as `Bash(git diff:*)`.
//!
//! What a shell will make of a command is known only when it is plain, so under any such limit only plain commands run.

pub(super) struct CommandRules {
    /// `None` allows every command.
    allowed: Option<Vec<String>>,
    denied: Vec<String>,
}

impl CommandRules {
    pub(super) fn new<'a>(allowed: Option<Vec<&str>>, denied: impl Iterator<Item = &'a str>) -> Self {
        let allowed = allowed.map(|rules| rules.into_iter().map(str::to_owned).collect());
        Self { allowed, denied: denied.map(str::to_owned).collect() }
    }

    pub(super) fn check(&self, command: &str) -> Result<(), String> {
        if self.allowed.is_none() && self.denied.is_empty() {
            return Ok(());
        }
        let command = command.trim();
        // An expansion could spell a denied word.
        let expansions = if self.denied.is_empty() { "" } else { "*?[{" };
        let words = plain_words(command, expansions);
        if let Some(allowed) = &self.allowed
            && !words.as_ref().is_some_and(|words| allowed.iter().any(|rule| allows(rule, words)))
        {
            return Err(format!(
                "this agent may run only these commands, one at a time and with no chaining, pipes, substitution or \
                 redirection: {}",
                allowed.join(", ")
            ));
        }
        let words = words.ok_or(
            "some commands are denied to this agent, so it may run only one plain command at a time, with no chaining, \
             pipes, substitution, redirection or unquoted wildcards",
        )?;
        match self.denied.iter().find(|rule| denies(rule, &words)) {
            Some(rule) => Err(format!("this agent may not run commands like `{rule}`")),
            None => Ok(()),
        }
    }
}

/// The words of a command that is one program and its arguments, and nothing more.
fn plain_words(command: &str, also_special: &str) -> Option<Vec<String>> {
    let (mut quote, mut characters) = (None, command.chars());
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if character == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => drop(characters.next()),
            (_, '$' | '`') => return None,
            (None, '\'' | '"') => quote = Some(character),
            (None, _) if ";&|<>()\n".contains(character) || also_special.contains(character) => return None,
            _ => {}
        }
    }
    // Behind a comment sign, a quote is no quote to the shell, and the next line would be a command of its own.
    shlex::split(command).filter(|_| !(command.contains('#') && command.contains('\n')))
}

/// `git diff:*` and `git diff *` allow those words followed by any others; without a star, just those words.
fn allows(rule: &str, words: &[String]) -> bool {
    let stem = rule.strip_suffix(":*").or_else(|| rule.strip_suffix('*'));
    let Some(wanted) = shlex::split(stem.unwrap_or(rule)).filter(|wanted| !wanted.is_empty()) else { return false };
    let Some(stem) = stem else { return words == wanted };
    // `npm run test:*` is also the way to write "the scripts test:unit, test:e2e and so on".
    let last = wanted.len() - 1;
    let rest = words.get(last).and_then(|word| word.strip_prefix(&wanted[last]));
    let ends_mid_word = !rule.ends_with(":*") && !stem.ends_with(' ');
    words.starts_with(&wanted[..last]) && rest.is_some_and(|it| it.is_empty() || it.starts_with(':') || ends_mid_word)
}

/// Errs towards denying: the rule's words count wherever they appear in order, as in `env /bin/git -C x push` or
/// `sh -c 'git push'`.
fn denies(rule: &str, words: &[String]) -> bool {
    let pieces = |text: &str| -> Vec<String> {
        let unquoted = text.replace(['\\', '\'', '"'], "").to_lowercase();
        let pieces = unquoted.split(|c: char| !c.is_alphanumeric() && !"-_.*".contains(c));
        pieces.filter(|piece| !piece.is_empty()).map(str::to_owned).collect()
    };
    let mut given = words.iter().flat_map(|word| pieces(word));
    pieces(rule).iter().filter(|wanted| *wanted != "*").all(|wanted| {
        given.any(|piece| {
            wanted.split('*').all(|part| piece.contains(part)) && (wanted.contains('*') || piece == *wanted)
        })
    })
}
