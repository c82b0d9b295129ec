//! The rules of a file in `/etc/pam.d`.

use std::fmt;

use crate::kinds::shared::edit;
use crate::kinds::shared::generated::single_spaced;

const TYPES: [&str; 4] = ["account", "auth", "password", "session"];

pub(super) struct Rule {
    kind: String,
    control: String,
    pub module: String,
    pub arguments: Vec<String>,
}

/// The error is the number of a line that is no rule.
pub(super) fn parse_file(text: &str) -> Result<Vec<Rule>, usize> {
    let mut rules = Vec::new();
    let mut joined = String::new();
    // The empty line ends a last one that asks to be continued.
    for (number, line) in (1_usize..).zip(edit::lines(text).chain([""])) {
        if let Some(start) = line.trim_end().strip_suffix('\\')
            && !line.contains('#')
        {
            joined.extend([start, " "]);
            continue;
        }
        joined.extend(line.split('#').next());
        let whole = joined.trim();
        if !whole.is_empty() && !whole.starts_with("@include") {
            rules.push(Rule::parse(whole).ok_or(number)?);
        }
        joined.clear();
    }
    Ok(rules)
}

/// None if a bracket is not closed.
fn words(mut text: &str) -> Option<Vec<&str>> {
    const BLANKS: [char; 2] = [' ', '\t'];
    let mut words = Vec::new();
    loop {
        text = text.trim_start_matches(BLANKS);
        if text.is_empty() {
            return Some(words);
        }
        let mut end = 0;
        if text.starts_with('[') {
            end = text
                .match_indices(']')
                .find(|(at, _)| !text[..*at].ends_with('\\'))?
                .0;
        }
        end = text[end..].find(BLANKS).map_or(text.len(), |at| end + at);
        words.push(&text[..end]);
        text = &text[end..];
    }
}

impl Rule {
    pub(super) fn new([kind, control, module]: [&str; 3], arguments: Vec<&str>) -> Self {
        let control = match control
            .strip_prefix('[')
            .and_then(|it| it.strip_suffix(']'))
        {
            Some(pairs) => format!(
                "[{}]",
                single_spaced(pairs).replace(" =", "=").replace("= ", "=")
            ),
            None => control.to_owned(),
        };
        Self {
            kind: kind.to_owned(),
            control,
            module: module.to_owned(),
            arguments: arguments.into_iter().map(str::to_owned).collect(),
        }
    }

    pub(super) fn parse(line: &str) -> Option<Self> {
        let words = words(line)?;
        let (names, arguments) = words.split_first_chunk::<3>()?;
        let kind = names[0]
            .strip_prefix('-')
            .unwrap_or(names[0])
            .to_lowercase();
        TYPES
            .contains(&kind.as_str())
            .then(|| Self::new(*names, arguments.to_vec()))
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.kind == other.kind && self.control == other.control && self.module == other.module
    }

    pub(super) fn among<'a>(&self, rules: &'a [Self]) -> impl Iterator<Item = &'a Self> {
        rules.iter().filter(|rule| self.is_like(rule))
    }

    pub(super) fn is_auth(&self) -> bool {
        self.kind.eq_ignore_ascii_case("auth")
    }

    /// Its first argument that is `argument`, or sets the same key.
    pub(super) fn setting_of(&self, argument: &str) -> Option<&str> {
        let key = argument.find('=').map(|end| &argument[..=end]);
        let mut own = self.arguments.iter().map(String::as_str);
        own.find(|own| key.map_or(*own == argument, |key| own.starts_with(key)))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} {}", self.kind, self.control, self.module)?;
        self.arguments
            .iter()
            .try_for_each(|argument| write!(formatter, " {argument}"))
    }
}
