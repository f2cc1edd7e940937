// An OpenID provider on loopback, whose login form takes any name. Arguments: its port, and the app's callback.
import Provider from "oidc-provider";

const [port, callback] = process.argv.slice(2);
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    { client_id: "app", client_secret: "secret", redirect_uris: [callback], post_logout_redirect_uris: [callback] },
  ],
  claims: { openid: ["sub"], email: ["email"], profile: ["name"] },
  conformIdTokenClaims: false,
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub}@example.com` }) }),
});
// Its pages ask for a web font, and a test must stay on this machine.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\([^)]*\);/g, "");
});
provider.listen(Number(port), "127.0.0.1", () => console.log("listening"));
