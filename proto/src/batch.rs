//! Cuts a long list into messages that are worth sending, and small enough to send.

const BATCH_BYTES: usize = 256 << 10;

/// None is much larger than its largest item. No item is taken before its batch is asked for.
pub fn batches<T>(
    items: impl IntoIterator<Item = T>,
    size: fn(&T) -> usize,
) -> impl Iterator<Item = Vec<T>> {
    let mut items = items.into_iter();
    std::iter::from_fn(move || {
        let mut batch = Vec::new();
        let mut bytes = 0;
        while bytes < BATCH_BYTES
            && let Some(item) = items.next()
        {
            bytes += size(&item);
            batch.push(item);
        }
        (!batch.is_empty()).then_some(batch)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_ends_with_the_item_that_fills_it() {
        let sizes = [1, BATCH_BYTES, BATCH_BYTES - 1, 1, 5];
        let cut = Vec::from_iter(batches(sizes, |size| *size));
        assert_eq!(cut, [&sizes[..2], &sizes[2..4], &sizes[4..]]);
    }
}
