//! Finds each built slice in the plan as it now is, whatever its number there.

use qrspi_model::{LayerName, Outline, OutlinedSlice};

/// A slice that has a layer.
pub(super) struct Built<'a> {
    pub layer: LayerName,
    /// The documents that it was built from.
    pub outline: &'a Outline,
    /// Its number in those.
    pub place: u32,
}

impl Built<'_> {
    fn slice(&self) -> Option<&OutlinedSlice> {
        self.outline.slices.get(self.place.checked_sub(1)? as usize)
    }

    /// Whether its own sections differ in the slice at `index` of `now`, or a contract that it uses.
    pub fn differs_from(&self, now: &Outline, index: usize) -> bool {
        let (Some(old), Some(new)) = (self.slice(), now.slices.get(index)) else {
            return true;
        };
        // A title such as "Part 2" follows the slice's number.
        let words = |title: &str| title.to_lowercase().replace(char::is_numeric, "");
        old.sections != new.sections
            || words(&old.title) != words(&new.title)
            || old.contracts.iter().any(|it| !now.contracts.contains(it))
            || new
                .contracts
                .iter()
                .any(|it| !self.outline.contracts.contains(it))
    }
}

/// For each slice of `now`, the index of the one in `built` that it is, if any. `built` is in the
/// stack's order.
pub(super) fn pair(built: &[Built<'_>], now: &Outline) -> Vec<Option<usize>> {
    type Likeness = fn(&OutlinedSlice, &OutlinedSlice) -> bool;
    let has_same_title: Likeness = |old, new| old.title.eq_ignore_ascii_case(&new.title);
    let has_same_text: Likeness = |old, new| old.sections == new.sections;
    let mut paired = vec![None; now.slices.len()];
    let tests: [&[Likeness]; 3] = [
        &[has_same_title, has_same_text],
        &[has_same_text],
        &[has_same_title],
    ];
    for tests in tests {
        for (index, old) in built.iter().enumerate() {
            let Some(old) = old.slice().filter(|_| !paired.contains(&Some(index))) else {
                continue;
            };
            let mut free = paired
                .iter_mut()
                .zip(&now.slices)
                .filter(|it| it.0.is_none());
            if let Some((slot, _)) = free.find(|(_, new)| tests.iter().all(|it| it(old, new))) {
                *slot = Some(index);
            }
        }
    }
    pair_rewritten(built, now, &mut paired);
    paired
}

/// A slice with another title and another text is still the same, if it follows the same slice.
/// One that the earlier plan had too, as another slice, is not it.
fn pair_rewritten(built: &[Built<'_>], now: &Outline, paired: &mut [Option<usize>]) {
    let mut next = 0;
    for (index, old) in built.iter().enumerate() {
        let was_planned = |new: &OutlinedSlice| {
            let mut earlier = old.outline.slices.iter();
            earlier.any(|it| it.sections == new.sections)
        };
        if let Some(place) = paired.iter().position(|it| *it == Some(index)) {
            next = place + 1;
        } else if paired.get(next) == Some(&None) && !was_planned(&now.slices[next]) {
            paired[next] = Some(index);
            next += 1;
        }
    }
}

/// The layer of each slice. One that is not built is named after its place if that name is free, and
/// else gets the lowest number that is.
pub(super) fn name(built: &[Built<'_>], paired: &[Option<usize>]) -> Vec<LayerName> {
    let is_built = |name: &LayerName| built.iter().any(|it| it.layer == *name);
    let own_name = |(place, index): (u32, &Option<usize>)| match index {
        Some(index) => Some(built[*index].layer),
        None => Some(LayerName::Slice(place)).filter(|name| !is_built(name)),
    };
    let names: Vec<_> = (1..).zip(paired).map(own_name).collect();
    let numbers = (1..).map(LayerName::Slice);
    let mut free = numbers.filter(|name| !is_built(name) && !names.contains(&Some(*name)));
    let named = names.iter().map(|name| name.or_else(|| free.next()));
    named.flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a slice: its first letter is the title, and the rest is the text.
    fn outline(words: &str) -> Outline {
        let slice = |word: &str| OutlinedSlice {
            title: word[..1].into(),
            sections: word[1..].into(),
            contracts: Vec::new(),
        };
        Outline {
            slices: words.split(' ').map(slice).collect(),
            ..Outline::default()
        }
    }

    /// The numbers of the layers that `now` has, when `count` slices were built from `then`.
    fn layers(then: &str, count: u32, now: &str) -> Vec<u32> {
        let then = outline(then);
        let built = |place| Built {
            layer: LayerName::Slice(place),
            outline: &then,
            place,
        };
        let built: Vec<_> = (1..=count).map(built).collect();
        let names = name(&built, &pair(&built, &outline(now)));
        names.iter().filter_map(|name| name.slice()).collect()
    }

    #[test]
    fn a_slice_keeps_its_layer_whatever_its_place() {
        assert_eq!(layers("Aa Bb Cc", 3, "Aa Xx Bb Cc"), [1, 4, 2, 3]);
        assert_eq!(layers("Aa Bb Cc", 3, "Xx Aa Bb Cc Yy"), [4, 1, 2, 3, 5]);
        assert_eq!(layers("Aa Bb Cc", 3, "Aa Cc"), [1, 3]);
        assert_eq!(layers("Aa Bb Cc", 3, "Cc Aa Bb"), [3, 1, 2]);
    }

    #[test]
    fn a_slice_is_known_by_its_text_or_its_title_or_its_neighbour() {
        assert_eq!(layers("Aa Bb Cc", 3, "Xc Ya"), [3, 1]);
        assert_eq!(layers("Aa Bb Cc", 3, "Cx Ay"), [3, 1]);
        assert_eq!(layers("Aa Bb Cc", 3, "Aa Xx Cc"), [1, 2, 3]);
        // Titles such as "Part 2" follow the numbers, and the text does not.
        assert_eq!(layers("1a 2b 3c", 3, "1a 2x 3b 4c"), [1, 4, 2, 3]);
    }

    #[test]
    fn a_slice_that_was_not_built_yet_does_not_take_a_dropped_ones_layer() {
        assert_eq!(layers("Aa Bb Cc", 2, "Aa Cc"), [1, 3]);
    }
}
