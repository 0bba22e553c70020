// Reads a JSON list of texts with the yaml library, and prints the list of
// their trees in the form that our parser's have. A refused text's tree is one
// node of kind -1 with the library's message.
import { text } from "node:stream/consumers";
import { isMap, isScalar, isSeq, parseDocument } from "yaml";

function tree(node) {
  if (node?.anchor || node?.tag) throw new Error("an anchor or a tag");
  if (isMap(node)) return { Kind: 5, Keys: node.items.map((pair) => tree(pair.key)), Items: node.items.map((pair) => tree(pair.value)) };
  if (isSeq(node)) return { Kind: 4, Items: node.items.map(tree) };
  if (node === null) return { Kind: 0 };
  if (!isScalar(node)) throw new Error("an alias");
  return { Kind: node.value === null ? 0 : { boolean: 1, number: 2, string: 3 }[typeof node.value], Text: node.source };
}

const trees = JSON.parse(await text(process.stdin)).map((source) => {
  try {
    const document = parseDocument(source, { stringKeys: true, prettyErrors: false });
    if (document.errors.length > 0) throw document.errors[0];
    return tree(document.contents);
  } catch (error) {
    return { Kind: -1, Text: error.message };
  }
});
console.log(JSON.stringify(trees));
