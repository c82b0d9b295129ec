//! One spelling for each setting that a step and an engine may spell differently.

/// With its registry and tag.
pub(super) fn image(reference: &str) -> String {
    let (name, digest) = reference.split_at(reference.find('@').unwrap_or(reference.len()));
    let registry = match name.split_once('/') {
        None => "docker.io/library/",
        Some((first, _)) if first.contains(['.', ':']) || first == "localhost" => "",
        Some(_) => "docker.io/",
    };
    let is_pinned = !digest.is_empty()
        || name
            .rsplit('/')
            .next()
            .is_some_and(|last| last.contains(':'));
    format!(
        "{registry}{name}{}{digest}",
        if is_pinned { "" } else { ":latest" }
    )
}

/// From `[address:]host:container[/protocol]`.
pub(super) fn port(entry: &str) -> Option<String> {
    let (outside, inside) = entry.rsplit_once(':')?;
    let (address, host_port) = outside.rsplit_once(':').unwrap_or(("", outside));
    Some(binding(address, host_port, inside))
}

pub(super) fn binding(address: &str, host_port: &str, inside: &str) -> String {
    let protocol = if inside.contains('/') { "" } else { "/tcp" };
    match address.trim_matches(['[', ']']) {
        "" | "0.0.0.0" | "::" => format!("{host_port}:{inside}{protocol}"),
        address => format!("{address}:{host_port}:{inside}{protocol}"),
    }
}

/// From `source:destination[:options]`.
pub(super) fn volume(entry: &str) -> Option<String> {
    let mut parts = entry.splitn(3, ':');
    let source = parts.next()?;
    let destination = parts.next()?;
    Some(mount(
        source,
        destination,
        parts
            .next()
            .is_some_and(|options| options.split(',').any(|it| it == "ro")),
    ))
}

pub(super) fn mount(source: &str, destination: &str, is_read_only: bool) -> String {
    let [source, destination] =
        [source, destination].map(|path| path.strip_suffix('/').unwrap_or(path));
    format!(
        "{source}:{destination}{}",
        if is_read_only { ":ro" } else { "" }
    )
}

/// From a size such as `512m` or `1.5GB`, whose units are powers of `base`.
pub(super) fn bytes(size: &str, base: f64) -> Option<u64> {
    let size = size.to_ascii_lowercase();
    let (number, unit) = size.split_at(
        size.find(|c: char| c.is_ascii_alphabetic())
            .unwrap_or(size.len()),
    );
    let power = ["", "k", "m", "g", "t", "p"]
        .iter()
        .position(|it| *it == unit.trim_end_matches(['b', 'i']))?;
    Some((number.trim().parse::<f64>().ok()? * base.powi(power as i32)) as u64)
}

/// A log size as Podman shows it: four significant digits, in powers of 1000.
pub(super) fn podman_size(size: &str) -> Option<String> {
    let bytes = bytes(size, 1000.0)?;
    let power = (bytes.checked_ilog10().unwrap_or(0) / 3).min(5);
    let rounded: f64 = format!("{:.3e}", bytes as f64 / 1000f64.powi(power as i32))
        .parse()
        .ok()?;
    Some(format!(
        "{rounded}{}",
        ["B", "kB", "MB", "GB", "TB", "PB"][power as usize]
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn images_get_a_registry_and_a_tag() {
        for (short, full) in [
            ("nginx", "docker.io/library/nginx:latest"),
            ("grafana/loki:3", "docker.io/grafana/loki:3"),
            ("localhost/app", "localhost/app:latest"),
            ("registry:5000/app", "registry:5000/app:latest"),
            ("nginx@sha256:ab", "docker.io/library/nginx@sha256:ab"),
        ] {
            assert_eq!((image(short).as_str(), image(full).as_str()), (full, full));
        }
    }

    #[test]
    fn ports_and_sizes_have_one_spelling() {
        for entry in ["80:8080", "0.0.0.0:80:8080/tcp", "[::]:80:8080"] {
            assert_eq!(port(entry).unwrap(), "80:8080/tcp");
        }
        assert_eq!(
            port("[::1]:53:53/udp").unwrap(),
            binding("::1", "53", "53/udp")
        );
        assert_eq!(bytes("1.5GiB", 1024.0), Some(3 << 29));
        assert_eq!(podman_size("1234567").unwrap(), "1.235MB");
    }
}
