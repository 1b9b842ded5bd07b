// Reads a line into a std::string, and never wipes it.
#include <iostream>
#include <string>

struct Vault {
    __attribute__((noinline)) bool unlock();
};

bool Vault::unlock()
{
    std::string password;

    std::getline(std::cin, password);
    return password.size() == 16;
}

int main()
{
    return !Vault().unlock();
}
