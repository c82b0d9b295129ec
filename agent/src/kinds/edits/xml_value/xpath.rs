//! The part of XPath that Conn3x takes.

use std::sync::LazyLock;

use regex::Regex;

use super::document::Element;

const MAX_STEPS: usize = 100;

static STEP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^([^\[\]@:\s]+)((?:\[@.*?\])??)(?:\[([1-9][0-9]{0,8})\])?$").expect("it is valid")
});
static TEST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\[@([^=\]\s]+)\s*=\s*(?:'([^']*)'|"([^"]*)")\]"#).expect("it is valid")
});

pub(super) struct XPath<'a> {
    pub steps: Vec<Step<'a>>,
    pub attribute: Option<&'a str>,
}

pub(super) struct Step<'a> {
    name: &'a str,
    attributes: Vec<(&'a str, &'a str)>,
    /// From 1.
    pub position: Option<usize>,
}

impl<'a> XPath<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let mut parts = Vec::from_iter(text.strip_prefix('/')?.split('/'));
        let attribute = parts
            .pop_if(|last| last.starts_with('@'))
            .map(|last| &last[1..]);
        let steps: Vec<_> = parts.into_iter().map(Step::parse).collect::<Option<_>>()?;
        (1..=MAX_STEPS)
            .contains(&steps.len())
            .then_some(Self { steps, attribute })
    }
}

impl<'a> Step<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let parts = STEP.captures(text)?;
        let mut tests = parts.get(2)?.as_str();
        let mut attributes = Vec::new();
        while !tests.is_empty() {
            let test = TEST.captures(tests)?;
            attributes.push((test.get(1)?.as_str(), test.get(2).or(test.get(3))?.as_str()));
            tests = &tests[test.get_match().end()..];
        }
        Some(Self {
            name: parts.get(1)?.as_str(),
            attributes,
            position: parts.get(3).and_then(|digits| digits.as_str().parse().ok()),
        })
    }

    pub(super) fn select<'x>(
        &self,
        siblings: impl Iterator<Item = Element<'x>>,
    ) -> Result<Option<Element<'x>>, &'static str> {
        let mut matching = siblings.filter(|element| {
            element.is_named(self.name)
                && self
                    .attributes
                    .iter()
                    .all(|(name, value)| element.has(name, value))
        });
        let found = matching.nth(self.position.unwrap_or(1) - 1);
        if self.position.is_none() && matching.next().is_some() {
            return Err("matches several elements");
        }
        Ok(found)
    }
}
