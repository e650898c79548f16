// Prints, for each JSON5 config in a JSON list, what ajv finds wrong with it.
// Usage: node validate.mjs PEERS SCHEMA CONFIGS

import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const [peers, schema, configs] = process.argv.slice(2);
const require = createRequire(`${peers}/`);
const [Ajv, json5] = [require('ajv'), require('json5')];
const read = (file) => JSON.parse(readFileSync(file, 'utf8'));

const ajv = new Ajv({ strictTypes: false });
const validate = ajv.compile(read(schema));
console.log(JSON.stringify(read(configs).map((text) => (validate(json5.parse(text)) ? '' : ajv.errorsText(validate.errors)))));
