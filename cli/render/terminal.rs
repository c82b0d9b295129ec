//! Writing for people. Text from a state or a host gets here only through `escape`.

use std::io::{self, BufWriter, Write};

use anstyle::{AnsiColor, Style};
use muster_drift::words::some_of;
pub(crate) use muster_drift::words::{count, escape};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const RED: Style = AnsiColor::Red.on_default();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default();
pub(crate) const CYAN: Style = AnsiColor::Cyan.on_default();

/// Lines of styled, escaped text.
#[derive(Default)]
pub(crate) struct Page(String);

impl Page {
    pub(crate) fn line(&mut self, style: Style, text: impl AsRef<str>) {
        self.0 += &format!("{style}{}{style:#}\n", escape(text.as_ref()));
    }

    /// Sets what follows apart from what came before, if anything did.
    pub(crate) fn gap(&mut self) {
        if !self.0.is_empty() {
            self.0.push('\n');
        }
    }

    pub(crate) fn heading(&mut self, text: impl AsRef<str>) {
        self.gap();
        self.line(BOLD, text);
    }

    /// A heading over rows of cells that line up; nothing if there are no rows.
    pub(crate) fn section<const N: usize>(
        &mut self,
        title: &str,
        rows: impl Iterator<Item = [String; N]>,
    ) {
        let rows = Vec::from_iter(rows);
        if !rows.is_empty() {
            self.heading(title);
        }
        // One overlong cell would otherwise pad every row.
        const MAX_WIDTH: usize = 60;
        let width = |column: usize| {
            rows.iter()
                .map(|row| row[column].chars().count().min(MAX_WIDTH))
                .max()
        };
        let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
        for row in &rows {
            let cells = row
                .iter()
                .zip(widths)
                .map(|(cell, width)| format!("  {cell:width$}"));
            self.line(PLAIN, cells.collect::<String>().trim_end());
        }
    }

    pub(crate) fn print(&self) -> io::Result<()> {
        print(&self.0)
    }

    /// To standard error, while standard output carries data.
    pub(crate) fn print_aside(&self) {
        _ = anstream::stderr().write_all(self.0.as_bytes());
    }
}

pub(crate) fn print(text: &str) -> io::Result<()> {
    print_with(|out| out.write_all(text.as_bytes()))
}

/// A reader that has gone, such as `head`, is no error.
pub(crate) fn print_with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut stdout = BufWriter::with_capacity(64 << 10, anstream::stdout().lock());
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

pub(crate) fn error(message: &str) {
    complain(RED.bold(), "Error", message);
}

pub(crate) fn warning(message: &str) {
    complain(YELLOW.bold(), "Warning", message);
}

fn complain(style: Style, label: &str, message: &str) {
    _ = writeln!(
        anstream::stderr(),
        "{style}{label}:{style:#} {}",
        escape(message)
    );
}

/// How much of a long list or diff is shown.
#[derive(Clone, Copy)]
pub(crate) struct Brevity {
    pub verbose: bool,
}

impl Brevity {
    /// The items to show, and those left out.
    pub(crate) fn cut<T>(self, items: &[T], most: usize) -> (&[T], &[T]) {
        items.split_at(if self.verbose || items.len() <= most + 1 {
            items.len()
        } else {
            most
        })
    }

    /// "web1, web2, web3 and 297 more".
    pub(crate) fn names(self, names: &[impl AsRef<str>]) -> String {
        some_of(names, self.cut(names, 3).0.len())
    }
}

/// Prints one line.
pub(crate) fn say(message: String) -> anyhow::Result<()> {
    Ok(print(&(escape(&message) + "\n"))?)
}

pub(crate) fn print_json(document: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(print_with(|out| {
        serde_json::to_writer_pretty(&mut *out, document)?;
        writeln!(out)
    })?)
}
