/** Splits items, in order, into the fewest groups of at most `maxBytes`. An item over that has a group to itself. */
export function packBySize<Item>(items: Iterable<Item>, sizeOf: (item: Item) => number, maxBytes: number): Item[][] {
  const groups: Item[][] = [];
  let group: Item[] | undefined;
  let bytes = 0;
  for (const item of items) {
    const size = sizeOf(item);
    if (!group || bytes + size > maxBytes) {
      group = [];
      groups.push(group);
      bytes = 0;
    }
    group.push(item);
    bytes += size;
  }
  return groups;
}
