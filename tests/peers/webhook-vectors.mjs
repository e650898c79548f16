// Prints tests/src/platforms/fake/webhook-vectors.json: signed requests, each verified here by a platform's SDK.
// Run a copy of it in a folder with:
//   npm install @line/bot-sdk@11.0.0 whatsapp-api-js@6.3.0 botframework-connector@4.23.3 google-auth-library@10.9.1
// whatsapp-api-js is not Meta's own. The private key is thrown away.
import assert from "node:assert/strict";
import { createHmac, generateKeyPairSync } from "node:crypto";
import { createRequire } from "node:module";
import { validateSignature } from "@line/bot-sdk";
import { OAuth2Client } from "google-auth-library";
import { WhatsAppAPI } from "whatsapp-api-js";

const require = createRequire(import.meta.url);
const jwt = require("jsonwebtoken");
const { ChannelValidation, SimpleCredentialProvider } = require("botframework-connector");
const { OpenIdMetadata } = require("botframework-connector/lib/auth/openIdMetadata.js");

const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const pem = publicKey.export({ type: "spki", format: "pem" });
const key = { ...publicKey.export({ format: "jwk" }), kid: "vector", endorsements: ["msteams"] };
const bearer = (claims) => `Bearer ${jwt.sign({ ...claims, iat: 1.7e9, exp: 4.1e9 }, privateKey, { algorithm: "RS256", keyid: key.kid })}`;
const hmac = (secret, body, encoding) => createHmac("sha256", secret).update(body).digest(encoding);
const requests = {};

{
  // Meta escapes all that is not ASCII, and signs the escaped text.
  const body = '{"object":"whatsapp_business_account","entry":[],"note":"caf\\u00e9"}';
  const value = `sha256=${hmac("dummy-app-secret", body, "hex")}`;
  const api = new WhatsAppAPI({ token: "dummy", appSecret: "dummy-app-secret", v: "v24.0" });
  assert(await api.verifyRequestSignature(body, value));
  requests["whatsapp-cloud"] = { header: "x-hub-signature-256", value, body };
}
{
  const body = '{"destination":"U0","events":[],"note":"こんにちは"}';
  const value = hmac("dummy-channel-secret", body, "base64");
  assert(validateSignature(body, "dummy-channel-secret", value));
  requests.line = { header: "x-line-signature", value, body };
}
{
  const [app, serviceUrl] = ["00000000-0000-4000-8000-0000000000b0", "https://smba.trafficmanager.net/teams/"];
  const value = bearer({ iss: "https://api.botframework.com", aud: app, serviceurl: serviceUrl });
  OpenIdMetadata.prototype.getKey = async () => ({ key: pem, endorsements: key.endorsements });
  await ChannelValidation.authenticateChannelTokenWithServiceUrl(value, new SimpleCredentialProvider(app, ""), serviceUrl, "msteams");
  const channelData = { tenant: { id: "00000000-0000-4000-8000-0000000000f0" } };
  requests.msteams = { header: "authorization", value, body: JSON.stringify({ type: "typing", channelId: "msteams", serviceUrl, channelData }) };
}
{
  const [iss, aud] = ["https://accounts.google.com", "https://bot.example/googlechat"];
  const value = bearer({ iss, aud, email: "chat@system.gserviceaccount.com", email_verified: true });
  await new OAuth2Client().verifySignedJwtWithCertsAsync(value.slice(7), { [key.kid]: pem }, aud, [iss], 4.1e9);
  requests.googlechat = { header: "authorization", value, body: '{"type":"ADDED_TO_SPACE"}' };
}
console.log(JSON.stringify({ key, requests }, null, 2));
