//! `%h`, `${NAME}` and their like.

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use super::local::Local;

/// Where a text is used, which decides the tokens that it may have.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    HostName,
    User,
    Path,
    ProxyJump,
    /// `%h`, `%p`, `%r` and `%%` are left for the agent, whose policy lists commands with them.
    ProxyCommand,
    Exec,
}

#[derive(Clone, Default)]
pub(super) struct Tokens<'a> {
    pub host: String,
    pub original_host: &'a str,
    pub port: u32,
    pub user: String,
    pub host_key_alias: String,
    pub jump_host: String,
    pub local: Option<&'a Local>,
}

impl Use {
    fn letters(self) -> &'static str {
        match self {
            Self::HostName => "%h",
            Self::User => "%dhijkLlnpu",
            Self::Path | Self::Exec => "%CdhijkLlnpru",
            Self::ProxyJump | Self::ProxyCommand => "%hknpr",
        }
    }
}

impl Tokens<'_> {
    /// An error completes a sentence that starts with the keyword.
    pub(super) fn expand(&self, text: &str, usage: Use) -> Result<String, String> {
        let has_variables = matches!(usage, Use::Path | Use::User);
        let mut expanded = String::new();
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            if c == '%' {
                let letter = chars.next().ok_or("ends in a lone %")?;
                expanded += &self.token(letter, usage)?;
            } else if c == '$' && has_variables && chars.as_str().starts_with('{') {
                let (name, rest) = chars.as_str()[1..]
                    .split_once('}')
                    .ok_or("has a ${ without its }")?;
                expanded += &self.variable(name)?;
                chars = rest.chars();
            } else {
                expanded.push(c);
            }
        }
        Ok(expanded)
    }

    fn token(&self, letter: char, usage: Use) -> Result<String, String> {
        if !usage.letters().contains(letter) {
            return Err(format!(
                "cannot have the token %{letter}; write %% for a percent sign"
            ));
        }
        if usage == Use::ProxyCommand && "%hpr".contains(letter) {
            return Ok(format!("%{letter}"));
        }
        let value = self.value(letter).ok_or_else(|| {
            format!("has the token %{letter}, and a project knows nothing of the local machine")
        })?;
        let is_plain = |c: char| c.is_alphanumeric() || "._-:@+=/%".contains(c);
        let reaches_a_shell = matches!(usage, Use::Exec | Use::ProxyCommand);
        if reaches_a_shell && (value.starts_with('-') || !value.chars().all(is_plain)) {
            return Err(format!(
                "has the token %{letter}, whose value a shell could take for syntax"
            ));
        }
        Ok(match usage {
            Use::ProxyCommand => value.replace('%', "%%"),
            _ => value,
        })
    }

    fn value(&self, letter: char) -> Option<String> {
        Some(match letter {
            'h' => self.host.clone(),
            'n' => self.original_host.to_owned(),
            'p' => self.port.to_string(),
            'r' => self.user.clone(),
            'k' => self.host_key_alias.clone(),
            'j' => self.jump_host.clone(),
            'd' => self.local.and(std::env::home_dir())?.display().to_string(),
            'i' => self
                .local
                .and(Some(rustix::process::getuid()))?
                .as_raw()
                .to_string(),
            'u' => self.local?.user.as_ref()?.clone(),
            'l' => self.local?.host_name(),
            'L' => self.local?.host_name().split('.').next()?.to_owned(),
            'C' => {
                let parts: Option<String> = "lhprj".chars().map(|it| self.value(it)).collect();
                hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, parts?.as_bytes()))
            }
            other => other.to_string(),
        })
    }

    fn variable(&self, name: &str) -> Result<String, String> {
        if self.local.is_none() {
            return Err(format!("has ${{{name}}}, and a project has no environment"));
        }
        std::env::var(name).map_err(|_| format!("has ${{{name}}}, which is not set"))
    }
}
