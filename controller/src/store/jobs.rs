//! A set of a run's jobs in few bytes: a bit for each, compressed.

/// Eight jobs to a byte, so far more than a manifest can hold.
const MAX_BYTES: usize = 4 << 20;

pub(super) fn encode(jobs: &[u32]) -> Vec<u8> {
    let Some(last) = jobs.iter().max() else {
        return Vec::new();
    };
    let mut bits = vec![0; *last as usize / 8 + 1];
    for job in jobs {
        bits[*job as usize / 8] |= 1 << (job % 8);
    }
    zstd::bulk::compress(&bits, 3).expect("compressing in memory works")
}

/// In their order. Bytes that make no sense name no job, and so call none unchanged.
pub(super) fn decode(bytes: &[u8]) -> Vec<u32> {
    if bytes.is_empty() {
        return Vec::new();
    }
    let bits = zstd::bulk::decompress(bytes, MAX_BYTES).unwrap_or_default();
    let all = 0..bits.len() as u32 * 8;
    all.filter(|job| bits[*job as usize / 8] >> (job % 8) & 1 == 1)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_set_comes_back() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let share = random.u8(..);
            let jobs = Vec::from_iter((0..random.u32(..3000)).filter(|_| random.u8(..) < share));
            assert_eq!(decode(&encode(&jobs)), jobs, "seed {seed}");
        }
        assert_eq!(decode(b"damaged"), [0; 0]);
    }
}
