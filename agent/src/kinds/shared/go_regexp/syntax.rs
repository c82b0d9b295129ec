//! Rewrites Go's syntax as that of `regex`, where the same text can mean something else: `\d`,
//! `\s`, `\w` and `\b` are ASCII in Go, and `a{,2}`, `\<` and `[a&&b]` are plain characters.
//!
//! Every literal comes out as a hexadecimal escape, and every group without its name.

const MAX_REPEAT: u32 = 1000;

/// The pattern for `regex`, and the name of each group. None if Go would refuse it.
pub(super) fn translate(pattern: &str) -> Option<(String, Vec<String>)> {
    let mut translator = Translator {
        rest: pattern,
        output: String::new(),
        names: vec![String::new()],
    };
    let mut follows_repeat = false;
    while !translator.rest.is_empty() {
        let is_repeat = translator.repeat()?;
        if !is_repeat {
            translator.item()?;
        } else if follows_repeat {
            return None;
        }
        follows_repeat = is_repeat;
    }
    Some((translator.output, translator.names))
}

struct Translator<'a> {
    rest: &'a str,
    output: String,
    names: Vec<String>,
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn skip(&mut self, prefix: &str) -> bool {
        self.rest
            .strip_prefix(prefix)
            .inspect(|rest| self.rest = rest)
            .is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, after) = self.rest.split_once(end)?;
        self.rest = after;
        Some(before)
    }

    fn literal(&mut self, character: char) {
        self.output += &format!(r"\x{{{:x}}}", u32::from(character));
    }

    /// Copies a repetition operator, and says whether there was one.
    fn repeat(&mut self) -> Option<bool> {
        let length = match counted_repeat(self.rest) {
            Some((_, most)) if most > MAX_REPEAT => return None,
            Some((length, _)) => length,
            None if self.rest.starts_with(['*', '+', '?']) => 1,
            None => return Some(false),
        };
        let (operator, rest) = self
            .rest
            .split_at(length + usize::from(self.rest[length..].starts_with('?')));
        self.output += operator;
        self.rest = rest;
        Some(true)
    }

    fn item(&mut self) -> Option<()> {
        if self.named_class()? {
            return Some(());
        }
        for (go, ours) in [
            (r"\A", r"\A"),
            (r"\z", r"\z"),
            (r"\b", r"(?-u:\b)"),
            (r"\B", r"(?-u:\B)"),
        ] {
            if self.skip(go) {
                self.output += ours;
                return Some(());
            }
        }
        if self.skip(r"\Q") {
            let quoted = self
                .until(r"\E")
                .unwrap_or_else(|| std::mem::take(&mut self.rest));
            quoted.chars().for_each(|character| self.literal(character));
        } else if self.skip("(") {
            self.group()?;
        } else if self.skip("[") {
            self.class()?;
        } else if self.rest.starts_with([')', '|', '^', '$', '.']) {
            let operator = self.next()?;
            self.output.push(operator);
        } else {
            let character = self.character()?;
            self.literal(character);
        }
        Some(())
    }

    fn group(&mut self) -> Option<()> {
        let name = if self.skip("?P<") || self.skip("?<") {
            self.until(">").filter(|it| {
                !it.is_empty() && it.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            })?
        } else if self.skip("?") {
            return self.flags();
        } else {
            ""
        };
        self.names.push(name.to_owned());
        self.output.push('(');
        Some(())
    }

    /// Go lets a flag come twice. `u` is on anyway, and keeps the list from being empty.
    fn flags(&mut self) -> Option<()> {
        let (flags, rest) = self.rest.split_at(self.rest.find([':', ')'])?);
        self.rest = rest;
        let (on, off) = flags.split_once('-').unwrap_or((flags, ""));
        if flags.ends_with('-')
            || !on
                .chars()
                .chain(off.chars())
                .all(|flag| "imsU".contains(flag))
        {
            return None;
        }
        let on: String = "imsU"
            .chars()
            .filter(|&flag| on.contains(flag) && !off.contains(flag))
            .collect();
        let off: String = "imsU".chars().filter(|&flag| off.contains(flag)).collect();
        let minus = if off.is_empty() { "" } else { "-" };
        let end = self.next()?;
        self.output += &format!("(?u{on}{minus}{off}{end}");
        Some(())
    }

    fn class(&mut self) -> Option<()> {
        let start = if self.skip("^") { "[^" } else { "[" };
        self.output += start;
        let mut is_first = true;
        while std::mem::take(&mut is_first) || !self.skip("]") {
            if self.posix_class()? || self.named_class()? {
                continue;
            }
            let low = self.character()?;
            self.literal(low);
            if !self.rest.starts_with("-]") && self.skip("-") {
                let high = self.character()?;
                self.output.push('-');
                self.literal(high);
            }
        }
        self.output.push(']');
        Some(())
    }

    fn posix_class(&mut self) -> Option<bool> {
        const NAMES: &str =
            "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
        let Some((name, rest)) = self
            .rest
            .strip_prefix("[:")
            .and_then(|rest| rest.split_once(":]"))
        else {
            return Some(false);
        };
        NAMES
            .split(' ')
            .find(|known| *known == name.strip_prefix('^').unwrap_or(name))?;
        self.output += &format!("[:{name}:]");
        self.rest = rest;
        Some(true)
    }

    /// Copies a class such as `\d` or `\p{Greek}`, and says whether there was one.
    fn named_class(&mut self) -> Option<bool> {
        let Some(letter @ ('d' | 'D' | 's' | 'S' | 'w' | 'W' | 'p' | 'P')) = self
            .rest
            .strip_prefix('\\')
            .and_then(|rest| rest.chars().next())
        else {
            return Some(false);
        };
        self.rest = &self.rest[2..];
        let mut is_negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            'd' => "0-9".to_owned(),
            's' => r"\t\n\f\r\x20".to_owned(),
            'w' => "0-9A-Za-z_".to_owned(),
            _ => {
                let name = if self.skip("{") {
                    self.until("}")?.to_owned()
                } else {
                    self.next()?.to_string()
                };
                is_negated ^= name.starts_with('^');
                format!(r"\p{{{}}}", name.strip_prefix('^').unwrap_or(&name))
            }
        };
        self.output += &format!("[{}{members}]", if is_negated { "^" } else { "" });
        Some(true)
    }

    /// One character, plain or escaped.
    fn character(&mut self) -> Option<char> {
        if !self.skip("\\") {
            return self.next();
        }
        let octal = self
            .rest
            .bytes()
            .take(3)
            .take_while(|digit| (b'0'..=b'7').contains(digit))
            .count();
        let (digits, radix) = if octal > 1 || self.rest.starts_with('0') {
            (self.take(octal)?, 8)
        } else if self.skip("x{") {
            (self.until("}")?, 16)
        } else if self.skip("x") {
            (self.take(2)?, 16)
        } else {
            let escaped = self.next()?;
            let control = "afnrtv"
                .find(escaped)
                .and_then(|index| "\x07\x0c\n\r\t\x0b".chars().nth(index));
            return control
                .or((escaped.is_ascii() && !escaped.is_ascii_alphanumeric()).then_some(escaped));
        };
        char::from_u32(
            u32::from_str_radix(digits, radix)
                .ok()
                .filter(|_| !digits.starts_with('+'))?,
        )
    }

    fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(bytes)?;
        self.rest = rest;
        Some(taken)
    }
}

/// The length of a leading `{n}`, `{n,}` or `{n,m}`, and its highest number.
fn counted_repeat(text: &str) -> Option<(usize, u32)> {
    let inside = text.strip_prefix('{')?;
    let (counts, rest) = inside.split_at(inside.find(|c: char| !c.is_ascii_digit() && c != ',')?);
    let number = |digits: &str| {
        let is_number = !digits.is_empty()
            && !digits.contains(',')
            && (digits == "0" || !digits.starts_with('0'));
        is_number.then(|| digits.parse().unwrap_or(u32::MAX))
    };
    let most = match counts.split_once(',') {
        Some((low, "")) => number(low)?,
        Some((low, high)) => number(low)?.max(number(high)?),
        None => number(counts)?,
    };
    rest.starts_with('}').then_some((counts.len() + 2, most))
}
