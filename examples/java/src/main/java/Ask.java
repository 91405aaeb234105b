import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.Metadata;
import io.grpc.TlsChannelCredentials;
import io.grpc.stub.MetadataUtils;
import java.util.concurrent.TimeUnit;
import selfrag.v1.Gateway.AnswerRequest;
import selfrag.v1.GatewayServiceGrpc;

/**
 * Asks selfrag a question with an API key and a deadline, and prints the answer as it is verified.
 *
 * <pre>
 * mvn compile
 * SELFRAG_SERVER=127.0.0.1:50051 SELFRAG_TOKEN=... java -cp 'target/classes:target/dependency/*' Ask "Why?"
 * </pre>
 */
public class Ask {
  public static void main(String[] args) {
    var server = System.getenv("SELFRAG_SERVER");
    var transport =
        server.startsWith("grpcs://") ? TlsChannelCredentials.create() : InsecureChannelCredentials.create();
    var channel = Grpc.newChannelBuilder(server.replace("grpcs://", ""), transport).build();

    var headers = new Metadata();
    var authorization = Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
    headers.put(authorization, "Bearer " + System.getenv("SELFRAG_TOKEN"));
    var gateway =
        GatewayServiceGrpc.newBlockingStub(channel)
            .withInterceptors(MetadataUtils.newAttachHeadersInterceptor(headers))
            .withDeadlineAfter(2, TimeUnit.MINUTES);

    try {
      var messages = gateway.streamAnswer(AnswerRequest.newBuilder().setQuestion(String.join(" ", args)).build());
      while (messages.hasNext()) {
        var message = messages.next();
        if (message.hasSegment()) {
          System.out.println(message.getSegment().getText());
          for (var citation : message.getSegment().getCitationsList()) {
            System.out.println("  " + citation.getDocumentId() + ": " + citation.getQuote());
          }
        }
        if (message.hasAnswer()) {
          System.out.println(message.getAnswer().getOutcome() + " " + message.getAnswer().getRequestId());
        }
      }
    } finally {
      channel.shutdownNow();
    }
  }
}
