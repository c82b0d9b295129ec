//! Shell text in the making. Values enter it only as quoted words.

#[derive(Default)]
pub(crate) struct Script(Vec<u8>);

impl Script {
    /// Appends shell syntax. Never give it text from a state or a host.
    pub(crate) fn code(&mut self, code: impl AsRef<[u8]>) -> &mut Self {
        self.0.extend_from_slice(code.as_ref());
        self
    }

    /// Appends a file of functions, without the comments and indentation that would cost every host their bytes.
    pub(crate) fn library(&mut self, source: &str) -> &mut Self {
        for line in source.lines().map(str::trim_start) {
            if !line.is_empty() && !line.starts_with('#') {
                self.code(line).code("\n");
            }
        }
        self
    }

    /// Appends a value in single quotes, inside which the shell gives no byte a meaning.
    pub(crate) fn quoted(&mut self, value: impl AsRef<[u8]>) -> &mut Self {
        self.0.push(b'\'');
        for &byte in value.as_ref() {
            match byte {
                b'\'' => self.0.extend_from_slice(br"'\''"),
                byte => self.0.push(byte),
            }
        }
        self.code("'")
    }

    /// Appends each value as an argument.
    pub(crate) fn arguments(&mut self, values: impl IntoIterator<Item: AsRef<[u8]>>) -> &mut Self {
        for value in values {
            self.code(" ").quoted(value);
        }
        self
    }

    pub(crate) fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.0)
    }
}

/// Text that no file, banner or start-up script holds.
pub(crate) fn random_token() -> String {
    hex::encode(muster_link::random_bytes::<12>())
}

/// A pattern for `find` in which brackets, backslashes and `also` stand for themselves.
pub(crate) fn escape_glob(text: &[u8], also: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::new();
    for byte in text {
        if br"[\".contains(byte) || also.contains(byte) {
            escaped.push(b'\\');
        }
        escaped.push(*byte);
    }
    escaped
}

pub(crate) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
