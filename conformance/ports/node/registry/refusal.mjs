/** A request that was declined on purpose, and changed nothing. `code` is one of the specification's. */
export class Refusal extends Error {
  name = "Refusal";

  constructor(code, message = code, options = undefined) {
    super(message, options);
    this.code = code;
  }
}
