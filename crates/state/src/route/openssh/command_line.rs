//! The arguments of `ssh`.

use muster_proto::Unread;
use muster_proto::address::unbracket;

use super::directive::{Line, split_keyword};
use super::keyword::Keyword;
use super::{Invocation, unfollowed, unusable};
use crate::route::address::Address;
use crate::route::itinerary::Origin;

const WITH_VALUE: &str = "BbcDEeFIiJLlmOoPpQRSWw";
/// They concern terminals, forwarding, logging or sharing connections.
const IRRELEVANT: &str = "2AaCDEefgKkLMnqRSTtvwXxYy";

pub(super) struct CommandLine {
    /// Without a user or a port.
    pub destination: String,
    pub destination_origin: Origin,
    /// In order of precedence.
    pub lines: Vec<Line>,
    /// The value of `-F`.
    pub config_file: Option<String>,
    /// The value of `-W`.
    pub forwards_to: Option<String>,
}

impl CommandLine {
    pub(super) fn of(invocation: &Invocation) -> Result<Self, Unread> {
        let origin = Origin::from(invocation.destination_origin.as_str());
        let mut words = Vec::new();
        for arguments in &invocation.arguments {
            let origin = Origin::from(arguments.origin.as_str());
            words.extend(
                arguments
                    .words
                    .iter()
                    .map(|it| (it.as_str(), origin.clone())),
            );
        }
        let mut command_line = Self::new(origin);
        if let Some((_, origin)) = command_line.add_options(&mut words.into_iter())? {
            return Err(unusable(
                &origin,
                "one of the SSH arguments is no option, so ssh would take it for the host",
            ));
        }
        if command_line.forwards_to.is_some() {
            let origin = &command_line.destination_origin;
            return Err(unusable(origin, "with -W, ssh runs no command on the host"));
        }
        command_line.set_destination(&invocation.destination)?;
        Ok(command_line)
    }

    /// Options may follow the destination too. None if it has a command for the host, or no host.
    pub(super) fn parse(words: &[String], origin: &Origin) -> Option<Self> {
        let mut command_line = Self::new(origin.clone());
        let mut words = words.iter().map(|word| (word.as_str(), origin.clone()));
        let (destination, _) = command_line.add_options(&mut words).ok()??;
        command_line.set_destination(destination).ok()?;
        let command = command_line.add_options(&mut words).ok()?;
        command.is_none().then_some(command_line)
    }

    /// The one that ssh starts for the last of `hops`.
    pub(super) fn of_jump(&self, hops: &str, origin: &Origin) -> Result<Self, Unread> {
        let mut command_line = Self::new(origin.clone());
        command_line.config_file.clone_from(&self.config_file);
        let last = match hops.rsplit_once(',') {
            Some((earlier, last)) => {
                command_line.add(Keyword::ProxyJump, earlier);
                last
            }
            None => hops,
        };
        command_line.set_address(last)?;
        Ok(command_line)
    }

    fn new(destination_origin: Origin) -> Self {
        Self {
            destination: String::new(),
            destination_origin,
            lines: Vec::new(),
            config_file: None,
            forwards_to: None,
        }
    }

    fn set_destination(&mut self, text: &str) -> Result<(), Unread> {
        if text.starts_with("ssh://") {
            return self.set_address(text);
        }
        let (user, host) = match text.rsplit_once('@') {
            Some((user, host)) => (Some(user), host),
            None => (None, text),
        };
        self.set_parts(user, unbracket(host))
    }

    fn set_address(&mut self, text: &str) -> Result<(), Unread> {
        let address =
            Address::parse(text).map_err(|problem| unusable(&self.destination_origin, problem))?;
        if let Some(port) = address.port {
            self.add(Keyword::Port, &port.to_string());
        }
        self.set_parts(address.user, address.host)
    }

    fn set_parts(&mut self, user: Option<&str>, host: &str) -> Result<(), Unread> {
        let is_odd =
            |c: char| c.is_whitespace() || c.is_control() || "'`\"$\\;&<>|(){},".contains(c);
        if host.is_empty() || host.starts_with('-') || host.contains(is_odd) {
            return Err(unusable(
                &self.destination_origin,
                "the address is empty, or has a character that ssh allows in none",
            ));
        }
        if let Some(user) = user {
            self.add(Keyword::User, user);
        }
        self.destination = host.to_owned();
        Ok(())
    }

    fn add(&mut self, keyword: Keyword, value: &str) {
        let line = Line::of(keyword, value, true, &self.destination_origin);
        self.lines.push(line);
    }

    /// Stops at the first word that is no option, and returns it.
    fn add_options<'a>(
        &mut self,
        words: &mut impl Iterator<Item = (&'a str, Origin)>,
    ) -> Result<Option<(&'a str, Origin)>, Unread> {
        while let Some((word, origin)) = words.next() {
            let mut letters = match word.strip_prefix('-') {
                Some("-") => return Ok(words.next()),
                Some("") | None => return Ok(Some((word, origin))),
                Some(letters) => letters.chars(),
            };
            while let Some(letter) = letters.next() {
                if !WITH_VALUE.contains(letter) {
                    self.add_option(letter, "", &origin)?;
                    continue;
                }
                let value = match letters.as_str() {
                    "" => words.next().map(|(value, _)| value),
                    attached => Some(attached),
                };
                let value =
                    value.ok_or_else(|| unusable(&origin, format!("-{letter} has no value")))?;
                self.add_option(letter, value, &origin)?;
                break;
            }
        }
        Ok(None)
    }

    fn add_option(&mut self, letter: char, value: &str, origin: &Origin) -> Result<(), Unread> {
        let line = |keyword, value| Line::of(keyword, value, letter == 'l', origin);
        match letter {
            'o' => {
                let parsed = split_keyword(value)
                    .and_then(|(keyword, value)| Line::parse(keyword, value, origin.clone()));
                self.lines.extend(parsed);
            }
            'J' if self.sets(Keyword::ProxyJump) || self.sets(Keyword::ProxyCommand) => {
                return Err(unusable(
                    origin,
                    "-J follows another jump host or proxy command",
                ));
            }
            'J' => self.lines.push(line(Keyword::ProxyJump, value)),
            'i' => self.lines.push(line(Keyword::IdentityFile, value)),
            'l' => self.lines.push(line(Keyword::User, value)),
            'p' => self.lines.push(line(Keyword::Port, value)),
            'P' => self.lines.push(line(Keyword::Tag, value)),
            // These replace what an earlier argument set.
            '4' => self.lines.insert(0, line(Keyword::AddressFamily, "inet")),
            '6' => self.lines.insert(0, line(Keyword::AddressFamily, "inet6")),
            'B' => self.lines.insert(0, line(Keyword::BindInterface, value)),
            'b' => self.lines.insert(0, line(Keyword::BindAddress, value)),
            'c' => self.lines.insert(0, line(Keyword::Ciphers, value)),
            'I' => self.lines.insert(0, line(Keyword::PKCS11Provider, value)),
            'm' => self.lines.insert(0, line(Keyword::MACs, value)),
            'N' => self.lines.insert(0, line(Keyword::SessionType, "none")),
            'F' => self.config_file = Some(value.to_owned()),
            'W' => self.forwards_to = Some(value.to_owned()),
            _ if IRRELEVANT.contains(letter) => {}
            _ => {
                return Err(unfollowed(
                    origin,
                    format!("muster cannot follow ssh's option -{letter}"),
                ));
            }
        }
        Ok(())
    }

    pub(super) fn sets(&self, keyword: Keyword) -> bool {
        let mut lines = self.lines.iter();
        lines.any(|line| matches!(line, Line::Directive(it) if it.keyword == keyword))
    }
}
