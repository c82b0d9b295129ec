//! The tokens of a proxy command.

use crate::{Endpoint, Login};

impl Login {
    /// The proxy command with `%h`, `%p`, `%r` and `%%` filled in; empty if there is none.
    pub fn expanded_proxy_command(&self) -> Result<Vec<String>, String> {
        let first_hop = self.jump_hosts.first().or(self.target.as_ref());
        let Some(target) = first_hop.filter(|_| !self.proxy_command.is_empty()) else {
            return Ok(Vec::new());
        };
        // The command may well hand these to a shell.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-:@+=/".contains(c);
        for (name, value) in [("host", &target.host), ("user", &target.user)] {
            if value.starts_with('-') || !value.chars().all(is_plain) {
                return Err(format!(
                    "the {name} could be mistaken for an option or syntax of the proxy command"
                ));
            }
        }
        self.proxy_command
            .iter()
            .map(|argument| expand_argument(argument, target))
            .collect()
    }
}

fn expand_argument(argument: &str, target: &Endpoint) -> Result<String, String> {
    let mut expanded = String::new();
    let mut chars = argument.chars();
    while let Some(c) = chars.next() {
        if c != '%' {
            expanded.push(c);
            continue;
        }
        match chars.next() {
            Some('h') => expanded += &target.host,
            Some('p') => expanded += &target.port.to_string(),
            Some('r') => expanded += &target.user,
            Some('%') => expanded.push('%'),
            _ => return Err("the proxy command has a token other than %h, %p, %r and %%".into()),
        }
    }
    Ok(expanded)
}
