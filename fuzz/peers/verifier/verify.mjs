// @ts-check
// A second verifier of bundles, which follows docs/receipts.md rule by rule.
//
//   node verify.mjs INDEX
//
// For each line of a vectors' index it prints {"valid", "seq", "problem"}.
import { createHash, createPublicKey, verify } from "node:crypto";
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** @typedef {Record<string, any>} Json */

/** @param {string | Buffer} data */
const hash = (data) => "sha256:" + createHash("sha256").update(data).digest("hex");

/** @param {any} value @returns {string} */
function canonical(value) {
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  return `{${Object.keys(value).sort().map((key) => JSON.stringify(key) + ":" + canonical(value[key])).join(",")}}`;
}

class Broken extends Error {
  /** @param {string} problem @param {number} seq */
  constructor(problem, seq) {
    super(problem);
    this.seq = seq;
  }
}

/** @param {unknown} holds @param {string} problem @param {number} [seq] the receipt to name */
function need(holds, problem, seq = 0) {
  if (!holds) throw new Broken(problem, seq);
}

const textFields = "schema id chain_id prev_hash ts server tool args_hash decision rule gate_hash kid sig".split(" ");
const decisions = ["auto", "approved", "denied", "timeout", "error"];

class Verifier {
  /** @type {Json | undefined} */ header;
  /** @type {Map<string, string>} by kid */ keys = new Map();
  /** @type {Map<number, string>} by seq */ hashes = new Map();
  /** @type {Set<string>} */ signers = new Set();
  /** @type {Set<string>} */ retired = new Set();
  /** @type {Set<string>} */ swapped = new Set();
  position = 0;
  receipts = 0;
  handover = 0;
  signer = "";
  trusted = false;
  trustEnded = 0;
  original = true;
  closed = false;

  /** @param {string[]} pins */
  constructor(pins) {
    this.pins = pins;
  }

  /** @param {string} key @param {number} [seq] */
  learn(key, seq) {
    need(/^ed25519:[0-9a-f]{64}$/.test(key), "malformed key", seq);
    this.keys.set(hash(Buffer.from(key.slice(8), "hex")).slice(7, 23), key);
  }

  /** @param {Json} object @param {number} seq @returns {string} the key that signed */
  signedBy({ sig, ...rest }, seq) {
    const key = this.keys.get(rest.kid) ?? "";
    need(key && /^ed25519:[0-9a-f]{128}$/.test(sig), "unknown key or malformed signature", seq);
    const x = Buffer.from(key.slice(8), "hex").toString("base64url");
    const publicKey = createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
    need(verify(null, Buffer.from(canonical(rest)), publicKey, Buffer.from(sig.slice(8), "hex")), "bad signature", seq);
    need(rest.chain_id === this.header?.chain_id, "another chain", seq);
    return key;
  }

  /** @param {Json} r @param {number} seq */
  wellFormed(r, seq) {
    need(textFields.every((name) => typeof r[name] === "string") && "args_redacted" in r, "a field is missing", seq);
    need(Object.keys(r).every((name) => /^[a-z0-9_]*$/.test(name)), "a field's name", seq);
    need(r.schema === "daemonsudo/v1" && decisions.includes(r.decision), "schema or decision", seq);
    return this.signedBy(r, seq);
  }

  /** @param {Json} signed a receipt or a checkpoint @param {string} key */
  keyRules(signed, key) {
    const { seq } = signed;
    const lost = signed.kind === "key" && signed.tool === "key.lost";
    this.original &&= !("door" in signed || "kind" in signed);
    need(!this.retired.has(key), "retired key", seq);
    if (this.signer && key !== this.signer) {
      need(lost || this.original, "no handover", seq);
      if (this.trusted) this.trustEnded = seq;
      this.trusted = false;
    }
    this.signers.add((this.signer = key));
    this.trusted ||= this.pins.includes(key);
    if (signed.kind !== "key") return;

    const next = signed.args_redacted?.key;
    this.learn(next, seq);
    need(!this.retired.has(next) && (next === key) === lost, "unfit new key", seq);
    for (const old of this.signers) if (old !== next) this.retired.add(old);
    this.signers.add((this.signer = next));
  }

  /** @param {string} text */
  line(text) {
    const next = this.position + 1;
    /** @type {Json} */
    let line = {};
    try {
      line = JSON.parse(text) ?? {};
    } catch {
      // It then differs from its canonical form.
    }
    const [only, ...others] = Object.keys(line);
    const kind = others.length === 0 ? only : "";
    need(this.header || kind === "bundle", "no header");
    need(canonical(line) === text, "not canonical", next);
    const value = line[kind];

    if (kind === "bundle") {
      need(value.schema === "daemonsudo/bundle/v1" && value.first >= 1, "malformed header");
      if (this.header) need(value.chain_id === this.header.chain_id && value.first === next, "a break", Math.min(next, value.first));
      else if (value.first === 1) this.hashes.set(0, hash("daemonsudo-genesis"));
      this.header = value;
      this.position = value.first - 1;
    } else if (kind === "key") {
      this.learn(value);
    } else if (kind === "policy") {
      if (hash(value.text) !== value.hash) this.swapped.add(value.hash);
    } else if (kind === "handover") {
      const key = this.wellFormed(value, value.seq);
      need(value.kind === "key" && value.seq < this.header?.first, "not an earlier key event", value.seq);
      if (this.receipts > 0 || value.seq <= this.handover) return;
      this.handover = value.seq;
      this.keyRules(value, key);
    } else if (kind === "checkpoint") {
      const key = this.signedBy(value, 0);
      if (value.seq > this.position) {
        need(this.position === this.header?.last, "tail cut", next);
      } else {
        need(value.seq === this.position, "old checkpoint", value.seq + 1);
        need(value.receipt_hash === this.hashes.get(value.seq), "another receipt", value.seq);
        this.keyRules(value, key);
      }
      this.closed = true;
    } else {
      const key = this.wellFormed(line, next);
      need(line.seq === next, "out of place", next);
      if (!this.hashes.has(this.position)) this.hashes.set(this.position, line.prev_hash);
      need(line.prev_hash === this.hashes.get(this.position), "hash chain broken", next);
      need(!this.swapped.has(line.gate_hash), "policy swapped", next);
      this.keyRules(line, key);
      this.hashes.set((this.position = next), hash(text));
      this.receipts++;
      this.closed = false;
    }
  }

  /** @param {Json[]} kept */
  end(kept) {
    const last = this.header?.last;
    need(this.receipts > 0, "no receipts");
    need(last === undefined || last === this.position, "another range", Math.min(last, this.position) + 1);
    need(last === undefined || this.closed, "no checkpoint");
    need(this.swapped.size === 0, "policy swapped");
    for (const { seq, receipt_hash } of kept) {
      need(seq <= this.position, "rolled back", this.position + 1);
      need(this.hashes.has(seq), "checkpoint before the range");
      need(this.hashes.get(seq) === receipt_hash, "rewritten", seq);
    }
    need(this.pins.length === 0 || this.trusted, "not trusted", this.trustEnded);
  }
}

/** @param {string} path */
function lines(path) {
  const text = new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
  return text.split("\n").map((line) => line.replace(/^[\ufeff \t\r]+|[\ufeff \t\r]+$/g, "")).filter(Boolean);
}

const index = process.argv[2];
for (const vector of lines(index).map((line) => JSON.parse(line))) {
  try {
    const verifier = new Verifier(vector.keys ?? []);
    for (const text of lines(join(dirname(index), vector.file))) verifier.line(text);
    verifier.end(vector.checkpoints ?? []);
    console.log(JSON.stringify({ valid: true, seq: 0 }));
  } catch (error) {
    if (!(error instanceof Broken)) throw error;
    console.log(JSON.stringify({ valid: false, seq: error.seq, problem: error.message }));
  }
}
